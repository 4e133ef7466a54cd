import random
import subprocess
import sys

import pytest

from maar.scheduler.devices.cel.selector import Attribute, DeviceFacts, Selector, SelectorError

GPU = DeviceFacts(
    "gpu.io",
    {
        "gpu.io/model": Attribute("string", "NVIDIA A100-80GB"),
        "gpu.io/index": Attribute("int", 1),
        "gpu.io/ecc": Attribute("bool", True),
        "gpu.io/cuda": Attribute("version", "8.0.0+build"),
        "gpu.io/links": Attribute("ints", (1, 2)),
        "gpu.io/firmware": Attribute("versions", ("1.0.0", "2.0.0")),
        "pci.io/root": Attribute("string", "pci0"),
    },
    {"gpu.io/memory": "81559Mi"},
    False,
)


def selector(text):
    text = text.replace("$A", "device.attributes['gpu.io']")
    return Selector(text.replace("$C", "device.capacity['gpu.io']"))


def answer(compiled, device):
    try:
        return compiled.matches(device)
    except SelectorError as error:
        return str(error)


TRUE = r"""
device.driver == 'gpu.io' && !device.allowMultipleAllocations && $A.ecc
$A.index != '1' && !($A.index == true) && $A.index == 1.0 && $A.index > -1.5
$A.missing == 1 || true
size(device.attributes['none']) == 0 && !('none' in device.attributes)
size(device.attributes) == 2 && !has(device.attributes['no' + 'ne'].x)
device.attributes[device.driver].index == 1 && device.attributes[?'none'].hasValue()
$A.?missing.orValue(3) == 3 && $A.?index == optional.of(1) && [?$A.?missing, 1] == [1]
{?'a': $A.?missing, 'b': null} == {'b': null} && $A.?index.optMap(i, i + 1).value() == 2
cel.bind(all, device.attributes, cel.bind(g, all['gpu.io'], g.ecc && !has(all['none'].x)))
$C.memory.isLessThan(quantity('80Gi')) && $C.memory == quantity('85520809984')
quantity('1Gi') in [quantity('1024Mi')] && quantity('0.1n') == quantity('1n')
quantity('9007199254740993').compareTo(quantity('9007199254740992')) == 1
quantity('1k').add(1).sub(quantity('1')).asInteger() == 1000 && quantity('-1m').sign() == -1
!quantity('1.5').isInteger() && quantity('1.5').asApproximateFloat() == 1.5
isQuantity('1e3') && !isQuantity('1GB') && !isQuantity(' 1')
$A.cuda == semver('8.0.0') && $A.cuda.major() == 8 && semver('1.2.3').patch() == 3
semver('1.0.0-2').isLessThan(semver('1.0.0-11')) && semver('1.0.0-11').isLessThan(semver('1.0.0-a'))
semver('1.0.0').isGreaterThan(semver('1.0.0-rc.1')) && semver('v01.2', true).minor() == 2
!isSemver('1.2') && !isSemver('1.0.0-01') && !isSemver('1.2-rc', true) && isSemver('v1', true)
$A.links.includes(2) && $A.index.includes(1) && $A.firmware.includes(semver('2.0.0'))
$A.model.lowerAscii().matches('^.*a100.*$') && $A.model.split(' ')[0] == 'NVIDIA'
$A.model.find('(A)([0-9]+)') == 'A100' && $A.model.find('z') == ''
$A.model.findAll('[0-9]+') == ['100', '80'] && $A.model.findAll('[0-9]+', 1) == ['100']
'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!'.find('(a+)+$') == ''
'abab'.indexOf('b', 2) == 3 && 'abab'.lastIndexOf('ab', 1) == 0 && [1, 2, 1].lastIndexOf(1) == 2
['^x', 'A[0-9]{3}'].exists(p, $A.model.matches(p)) && 'é'.matches(r'^\pL+$')
!$A.model.matches('^GPU-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$')
'é'.substring(0, 1) == 'é' && 'abc'.substring(1) == 'bc' && 'aé'.charAt(1) == 'é'
$A.links.isSorted() && $A.links.sum() == 3 && $A.links.min() == 1 && $A.links.max() == 2
sets.contains($A.links, [1]) && $A.links.all(i, v, v == i + 1) && lists.range(2) == [0, 1]
[2, 1].sortBy(x, x) == [1, 2] && {'a': 1}.transformMap(k, v, v + 1) == {'a': 2}
device.attributes.all(d, device.attributes[d].all(name, name.matches('^[a-z]+$')))
$A.links.filter(x, x > 1).map(x, x * 2).exists_one(x, x == 4)
url('https://[::1]:80/a b?k=1').getHostname() == '::1' && url('/a b').getEscapedPath() == '/a%20b'
url('https://a.io:8/?k=1&k=2').getQuery() == {'k': ['1', '2']} && !isURL('a/b')
cidr('10.0.0.1/8').containsIP('10.1.1.1') && !cidr('10.0.0.0/8').containsCIDR('10.0.0.0/7')
string(cidr('10.0.0.1/8').masked()) == '10.0.0.0/8' && ip('::1').isLoopback() && !isIP('01.1.1.1')
!ip.isCanonical('2001:DB8::1') && ip('10.0.0.1').isGlobalUnicast() && !isCIDR('10.0.0.0')
!format.dns1123Label().validate('a-b').hasValue() && !format.named('none').hasValue()
format.named('labelValue').value().validate('-a').hasValue()
""".strip().splitlines()


@pytest.mark.parametrize("text", TRUE)
def test_answers_as_kubernetes_does(text):
    assert selector(text).matches(GPU) is True
    assert selector(f"!({text})").matches(GPU) is False


def test_a_long_chain_of_alternatives_compiles():
    assert selector(" || ".join(f"$A.index == {n}" for n in range(200))).matches(GPU)


def doubling(times):
    return (
        "cel.bind(a, [1, 2, 3, 4], " + "cel.bind(a, a + a, " * times + "1 in a" + ")" * (times + 1)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("device.capacity['none'].memory == quantity('1')", "no such key: memory"),
        ("$A.cuda == '8.0.0'", "compares only with semver"),
        ("$A.cuda < $A.cuda", "unsupported function or argument types"),
        ("$A.cuda.isLessThan(quantity('1'))", "isLessThan(semver, quantity)"),
        ("$A.index", "must be a bool, not int"),
        ("$A.?ecc", "optional"),
        ("$A.model.matches('(')", "regular expression"),
        ("$A.model.find('(') == ''", "regular expression"),
        ("$A.model.shout()", "shout"),
        ("format.date().validate('x').hasValue()", "format.date"),
        ("quantity('1e30').asInteger() > 0", "64-bit"),
        ("[1, 'a'].min() == 1", "min"),
        ("$A['\\x1b\\n']", "no such key"),
        ("?!", "Syntax error"),
        ("", "Syntax error"),
        ("'\ud800' == ''", "encode"),
        pytest.param("(" * 4000 + "true" + ")" * 4000, "recursion", id="deep"),
        pytest.param("true" + " " * 10240, "10 KiB", id="long"),
        pytest.param(doubling(22), "too costly", id="doubling"),
        (r"[1, 2, 3].all(i, 'a'.matches('\\pL{400}'))", "too costly"),
        (r"'a'.matches('\\pL' + '{400}')", "write it as a literal"),
        ("'%.999999999f'.format([1.0]) != ''", "precision"),
        ("{'@url': 1}.getHost() == ''", "getHost"),
        ("$A.?cuda.major() == 8", "optional"),
        ("[1].includes({'a': optional.none()})", "optional"),
        (r"isQuantity('%s'.format([b'\xff']))", "UTF-8"),
        (r"{'a': true}['%s'.format([b'\xff'])]", ""),
        ("lists.range(1000000000).size() > 0", "too costly"),
        ("lists.range(200).all(a, lists.range(200).all(b, true))", "budget"),
    ],
)
def test_a_fault_is_one_short_line_and_nothing_is_printed(text, message, capfd):
    compiled = selector(text)
    with pytest.raises(SelectorError) as raised:
        compiled.matches(GPU)
    line = str(raised.value)
    assert message in line
    assert line.isprintable() and len(line) <= 160
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "bad",
    [
        Attribute("version", "one"),
        Attribute("float", 1.5),
        Attribute("int", 2**70),
        Attribute("string", "\ud800"),
    ],
)
def test_a_bad_attribute_fails_only_selectors_that_read_it(bad):
    device = GPU._replace(attributes={**GPU.attributes, "gpu.io/bad": bad})
    assert selector("$A.ecc").matches(device)
    with pytest.raises(SelectorError):
        selector("$A.bad != 1").matches(device)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("device.driver == 'a'", ""),
        ("$A.a == 1 && $C['b'].sign() > 0", "a b"),
        ("has($A.a) || 'b' in $A || $A.?c.orValue(true) || $A[?'d'].hasValue()", "a b c d"),
        ("cel.bind(g, $A, g.a && [1].all(g, g > 0))", "a"),
        ("device.attributes[device.driver].a.exists(x, x > 0)", "a"),
        ("device.attributes[?'d'].orValue({}).a", "a"),
        ("'d' in device.attributes", None),
        ("size($A) > 1", None),
        ("$A.exists(name, name == 'a')", None),
        ("$A[device.driver]", None),
        ("$A == $C", None),
        ("[device][0].attributes.d.a", None),
    ],
)
def test_reads(text, names):
    assert selector(text).reads == (None if names is None else frozenset(names.split()))


def random_condition(rng, maps, depth):
    names, name, other = rng.choice(maps), rng.choice("abc"), rng.choice(maps)
    forms = [
        f"{names}.{name} == 1",
        f"has({names}.{name})",
        f"'{name}' in {names}",
        f"{names}.?{name}.orValue(0) == 1",
        f"{names}[?'{name}'].hasValue()",
    ]
    if rng.random() < 0.2:
        forms = [
            f"size({names}) == 1",
            f"{names} == {other}",
            f"{names}.exists(k, k == '{name}')",
            f"['{name}'].all(k, k in {names})",
            f"has((true ? {names} : {other}).{name})",
            f"[{names}].all(m, has(m.{name}))",
            f"{names}.?z.orValue({other}).size() == 1",
            "'x' in device.attributes",
            "device.?attributes.value().size() == 1",
            "cel.bind(d, device, size(d.capacity) == 1)",
        ]
    if depth and rng.random() < 0.7:
        left, right = (random_condition(rng, maps, depth - 1) for _ in range(2))
        bound = random_condition(rng, [*maps, "m", "m"], depth - 1)
        forms = [
            f"({left} || {right})",
            f"({left} && !({right}))",
            f"cel.bind(m, {names}, {bound})",
        ]
    return rng.choice(forms)


@pytest.mark.parametrize("seed", range(5))
def test_names_that_are_not_read_never_change_the_answer(seed):
    rng = random.Random(seed)
    maps = ["device.attributes['x']", "device.attributes[device.driver]", "device.capacity.y"]
    keys = [f"{domain}/{name}" for domain in "xy" for name in "abcd"]
    narrowed = 0
    for _ in range(100):
        text = random_condition(rng, maps, 2)
        compiled, whole = Selector(text), Selector(text)
        whole.reads = None  # It is given every attribute.
        narrowed += compiled.reads is not None
        for _ in range(8):
            attributes = {key: Attribute("int", rng.randrange(2)) for key in rng.sample(keys, 3)}
            device = DeviceFacts("y", attributes, dict.fromkeys(rng.sample(keys, 2), "1"), False)
            assert answer(compiled, device) == answer(whole, device), text
    assert narrowed > 30


def test_only_the_first_selector_imports_the_library():
    script = """
import sys
from maar.scheduler.devices.cel.selector import Selector
assert "cel_expr_python" not in sys.modules
Selector("true")
assert "cel_expr_python" in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
