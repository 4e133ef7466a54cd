site_name: Maar
site_dir: dist/docs
hooks: [docs/repository_links.py]
extra_css: [site.css]
exclude_docs: |
  *.py
  __pycache__/
  descriptions.yaml

theme:
  name: material
  font: false  # It would be fetched.
  features: [navigation.tabs, navigation.sections, navigation.footer, content.code.copy, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # The same anchors as GitHub's.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Submit jobs:
      - Getting started: getting-started.md
      - Running Jobs: jobs.md
      - Asking for GPUs: gpus.md
      - Keeping a job's pods close: topology.md
      - Schedules and workflows: workflows.md
      - Time limits: time-limits.md
      - Explaining a wait: explain.md
      - Run times: run-times.md
      - The web view: ui.md
  - Run the cluster:
      - Trying Maar without risk: shadow.md
      - Moving from Volcano: volcano.md
      - Installing and upgrading: operating.md
      - Sharing the cluster with queues: queues.md
      - Fair share: fair-share.md
      - Changing settings: settings.md
      - Maintenance: maintenance.md
      - Bad nodes: bad-nodes.md
      - History and usage: history.md
      - Troubleshooting: debugging.md
      - Performance: performance.md
  - Change the code:
      - Extending the scheduler: extending.md
      - Architecture: architecture.md
      - Contributing: repository/CONTRIBUTING.md
      - Changelog: repository/CHANGELOG.md
  - Reference:
      - Commands and settings:
          - Commands and flags: reference/cli.md
          - How the commands behave: reference/commands.md
          - Settings: reference/settings.md
          - Annotations and labels: reference/annotations.md
          - Chart values: reference/chart-values.md
          - Metrics and alerts: reference/metrics.md
      - Workloads:
          - Waiting reasons: reference/reasons.md
          - Jobs: reference/jobs.md
          - Job plugins: reference/job-plugins.md
          - PodGroups: reference/podgroups.md
          - Admission: reference/admission.md
      - Sharing the cluster:
          - Queues: reference/queues.md
          - NamespaceQueues: reference/namespace-queues.md
          - Order and preemption: reference/scheduling.md
          - Hierarchical DRF: reference/hierarchical-drf.md
          - Revocable zones: reference/revocable-zones.md
      - Choosing nodes:
          - Placement: reference/placement.md
          - Network topology: reference/topology.md
          - Claims and shared cards: reference/devices.md
          - Load: reference/load.md
          - Autoscaling: reference/autoscaling.md
      - Running and extending Maar:
          - Components and availability: reference/components.md
          - Security: reference/security.md
          - Python plugins and extenders: reference/plugins.md
          - Volcano's extender: reference/volcano-extender.md
