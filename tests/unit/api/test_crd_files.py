from tests.support.crd_files import FOLDER, generated_files


def test_the_crd_files_match_the_models():
    files = {path.name: path.read_text() for path in FOLDER.glob("*.yaml")}
    assert files == generated_files(), "run `make crds`"
