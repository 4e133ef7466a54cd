"""`maar explainer`."""

import typer

from maar.api import keys
from maar.cli.options import HealthzAddress, Kubeconfig, LoggingFormat, SchedulerNames, Verbosity

app = typer.Typer()


@app.command()
def explainer(
    scheduler_names: SchedulerNames = None,
    kubeconfig: Kubeconfig = None,
    healthz_address: HealthzAddress = "",
    verbosity: Verbosity = None,
    log_format: LoggingFormat = None,
) -> None:
    """Run the component that answers explain, queue list and top for tenants."""
    from maar.explainer.main import run_explainer
    from maar.kube.logs import DEFAULT_VERBOSITY, configure_logging
    from maar.kube.process import run_until_signalled

    verbosity = DEFAULT_VERBOSITY if verbosity is None else verbosity
    configure_logging(verbosity=verbosity, log_format=log_format or "text")
    run_until_signalled(
        run_explainer(
            kubeconfig=kubeconfig,
            healthz_address=healthz_address,
            scheduler_names=scheduler_names or [keys.SCHEDULER_NAME],
            verbosity=verbosity,
            log_format=log_format or "text",
        )
    )
