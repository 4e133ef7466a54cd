import pytest
from hypothesis import given
from hypothesis import strategies as st

from maar.api.quantity import add_to, amount_of, amounts_of, format_amount, raise_to


@pytest.mark.parametrize(
    ("resource", "quantity", "amount"),
    [
        ("cpu", "250m", 250),
        ("cpu", 2, 2000),
        ("cpu", 4.1, 4100),
        ("cpu", 1e-7, 1),
        ("cpu", ".5", 500),
        ("cpu", " +1. ", 1000),
        ("cpu", "1500u", 2),
        ("limits.cpu", "1", 1000),
        ("example.com/cpu", "1", 1),
        ("memory", "1.5Gi", 3 << 29),
        ("memory", "100m", 1),
        ("memory", "1E", 10**18),
        ("memory", "1E3", 1000),
        ("memory", "-1k", -1000),
        ("ephemeral-storage", "100P", 10**17),
        ("ephemeral-storage", "9007199254740993", 2**53 + 1),
    ],
)
def test_an_amount_is_exact_and_rounded_up(resource, quantity, amount):
    assert amount_of(resource, quantity) == amount


@pytest.mark.parametrize(
    "quantity",
    ["", "1 Gi", "1GB", "1gi", "1K", "1,5", "1_000", "1/2", "nan", "1e3Gi", "٣"],
)
def test_a_mistyped_quantity_is_refused_with_an_example(quantity):
    with pytest.raises(ValueError, match="is not a quantity: write it like 500m"):
        amount_of("memory", quantity)


@pytest.mark.parametrize(
    "quantity", ["1e300", "1e" + "9" * 30, "9" * 10**6], ids=lambda text: text[:6]
)
def test_an_absurd_quantity_is_more_than_any_cluster_has(quantity):
    assert 10**99 < amount_of("memory", quantity) < 10**100


@pytest.mark.parametrize(
    "quantity", ["1e-300", "1e-" + "9" * 30, "." + "0" * 10**6 + "1"], ids=lambda text: text[:6]
)
def test_a_tiny_quantity_is_still_something(quantity):
    assert amount_of("memory", quantity) == 1


def test_a_refusal_does_not_repeat_a_long_input():
    with pytest.raises(ValueError, match="is not a quantity") as refusal:
        amount_of("memory", "9" * 1_000_000 + "B")
    assert len(str(refusal.value)) < 200


@pytest.mark.parametrize(
    ("resource", "amount", "text"),
    [
        ("cpu", 0, "0"),
        ("cpu", 2000, "2"),
        ("cpu", 2500, "2500m"),
        ("memory", 0, "0"),
        ("memory", 3 << 29, "1536Mi"),
        ("memory", 2 * 10**9, "2G"),
        ("memory", 1025, "1025"),
        ("hugepages-2Mi", 4 << 20, "4Mi"),
        ("nvidia.com/gpu", 1024, "1024"),
    ],
)
def test_an_amount_is_written_as_people_write_it(resource, amount, text):
    assert format_amount(resource, amount) == text


@given(
    resource=st.sampled_from(["cpu", "memory", "pods"]),
    amount=st.integers(-(2**40), 2**40),
    unit=st.sampled_from([1, 1000, 1024, 10**9, 2**30]),
)
def test_writing_and_reading_lose_nothing(resource, amount, unit):
    assert amount_of(resource, format_amount(resource, amount * unit)) == amount * unit


def test_amounts_combine_resource_by_resource():
    total = amounts_of({"cpu": "1", "memory": "5"})
    add_to(total, {"cpu": 100, "pods": 1}, times=2)
    raise_to(total, {"cpu": 7, "memory": 9, "gpu": 1})
    assert total == {"cpu": 1200, "memory": 9, "pods": 2, "gpu": 1}
