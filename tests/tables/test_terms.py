import pytest

from mc2f.tables import TableError, read_terms
from tests.tables.test_reading import saved

FILES = {
    "plain.csv": "term,action\nCafé Noir,keep\nC3PO,keep\nfree money,watch\n",
    "typed.csv": "\ufeffOur words;;\r\n\r\nNote;Action ;TERM\r\nbrand;Keep; Cafe\u0301  Noir\r\n;KEEP;C3PO\r\n;;\r\n"
    ";watch ;free\xa0money\r\n;keep;C3PO\r\n",
    "tabs.txt": "term\taction\nCafé Noir\tkeep\nC3PO\tkeep\nfree money\twatch",
    "rows.json": '[{"term": "Café Noir", "action": "keep"}, {"term": "C3PO", "action": "keep"}, '
    '{"Term": "free money", "Action": "watch"}]',
}


@pytest.mark.parametrize("name", FILES)
def test_terms_as_people_save_them(name, tmp_path):
    assert read_terms(saved(tmp_path, name, FILES[name])) == ({"Café Noir", "C3PO"}, {"free money"})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("term,action\na,block\n", "line 2: the action is 'block'; write keep or watch"),
        ("term,action\na,keep\nb\n", "line 3: the action is ''"),
        ("term,action\nacme,keep\nAcme,watch\n", "line 3: .* both"),
        ("term,action\n,keep\n", "line 2: .* no term"),
        ("term\na\n", "no column 'action'"),
        ("a,keep\nb,keep\nc,keep\n", "the columns term and action$"),
        ("", "the columns term and action$"),
        ("term,action\ncafé,keep\n".encode("cp1252"), "save it as UTF-8$"),
    ],
)
def test_a_faulty_terms_file_is_refused_with_its_cause(content, cause, tmp_path):
    with pytest.raises(TableError, match=cause):
        read_terms(saved(tmp_path, "terms.csv", content))
