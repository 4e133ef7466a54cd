"""A page of metrics, read as Prometheus would."""

from prometheus_client.parser import text_string_to_metric_families


class Scrape:
    def __init__(self, page):
        families = text_string_to_metric_families(page.decode())
        self.samples = [sample for family in families for sample in family.samples]
        series = {(each.name, *each.labels.items()) for each in self.samples}
        assert len(series) == len(self.samples), "Prometheus refuses a series that comes twice"

    def __call__(self, name, *labels):
        """The nonzero values of the series that have these labels, under their others."""
        rows = (([*e.labels.values()], e.value) for e in self.samples if e.name == name)
        return {
            " ".join(each for each in found if each not in labels): value
            for found, value in rows
            if value and {*labels} <= {*found}
        }

    def value(self, name, /, **labels):
        (value,) = (e.value for e in self.samples if (e.name, e.labels) == (name, labels))
        return value

    def mentions(self, text):
        return [each.name for each in self.samples if text in each.labels.values()]
