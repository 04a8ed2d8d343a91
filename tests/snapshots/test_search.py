import hashlib
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

from skillpack.errors import DamagedError
from skillpack.snapshots.database import Database
from skillpack.snapshots.search import index, segments
from skillpack.snapshots.search.index import SCHEMA, Document, prune_index, update_index
from skillpack.snapshots.search.ranking import NotIndexedError, Searcher


def skill(name, description, body="", keywords=""):
    return Document(name, description, keywords, body)


def by_name(*skills):
    return {document.name: document for document in skills}


CATALOG = by_name(
    skill("markdown-lint", "Check Markdown files for style problems.", "# Rules\nHeadings, lists and trailing spaces."),
    skill("cluster-deploy", "Deploy services to Kubernetes.", "Write a manifest, then watch the rollout."),
    skill("slow-queries", "Tune PostgreSQL queries and indexes.", "Read the plan.", keywords="database latency"),
    skill("test-driven-development", "Write a failing test before the code."),
    skill("pdf", "Work with documents."),
    skill("pdf-forms", "Fill PDF forms, merge PDF files and split a PDF.", "PDF " * 20),
    skill("resume-writer", "Polish a résumé for a job in Łódź."),
    skill("csharp-style", "Format C# code for .NET."),
    skill("native-style", "Format C++ code."),
    skill("review-zh", "对代码进行审查并提出修改建议"),
    skill("translate-ja", "ドキュメントを日本語に翻訳します"),
    skill("weather-ko", "오늘의 날씨를 조회하고 책을 추천합니다"),
    skill("do-it", "Carry out a plan."),
)
SYLLABLES = ["ba", "ker", "lin", "mo", "pra", "sto", "tun", "vex"]
VOCABULARY = [one + two + three for one in SYLLABLES for two in SYLLABLES for three in SYLLABLES]


def random_text(rng, length):
    return " ".join(VOCABULARY[int(len(VOCABULARY) * rng.random() ** 3)] for _ in range(length))


def random_skills(seed, size):
    rng = random.Random(seed)
    names = [f"{random_text(rng, 1)}-{seed}-{number}" for number in range(size)]
    return {name: skill(name, random_text(rng, 6), random_text(rng, 30)) for name in names}


def rankings(searcher):
    rng = random.Random(0)
    queries = [random_text(rng, length) for length in (1, 1, 2, 3, 8, 20)]
    found = [searcher.search(query) for query in (*queries, "ba", "kerl", "bakerlni", "b6n", "bkrln")]
    assert all(found[: len(queries)])
    return found


class Source:
    def __init__(self, path):
        self.database = Database(str(path), SCHEMA)
        self.documents = {}
        self.loaded = []

    def load(self, version):
        self.loaded.append(version)
        return self.documents[version]

    def versions(self, skills):
        served = {name: hashlib.sha256(ascii(skills[name]).encode()).hexdigest()[:16] for name in skills}
        self.documents |= {served[name]: skills[name] for name in skills}
        return served

    def serve(self, skills, *, prune=False):
        served = self.versions(skills)
        update_index(self.database, served.values(), self.load)
        if prune:
            prune_index(self.database, served.values())
        return self.database, served

    def bytes_on_disk(self):
        self.database.shrink()
        return Path(self.database.path).stat().st_size


@pytest.fixture
def new_source(tmp_path):
    numbers, sources = count(), []

    def create():
        sources.append(Source(tmp_path / f"{next(numbers)}.db"))
        return sources[-1]

    yield create
    for source in sources:
        source.database.close()


@pytest.fixture
def searcher_of(new_source):
    return lambda skills: Searcher([new_source().serve(skills)])


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("Our pages take ages because one query never uses its index. Can you tune it?", "slow-queries"),
        ("deploying service", "cluster-deploy"),
        ("latency", "slow-queries"),
        ("rollout", "cluster-deploy"),
        ("kuberntes", "cluster-deploy"),
        ("kubrenetes", "cluster-deploy"),
        ("cubernetes", "cluster-deploy"),
        ("kubernetties", "cluster-deploy"),
        ("please look at what is wrong in my markdwon before lunch", "markdown-lint"),
        ("postg", "slow-queries"),
        ("markdown-l", "markdown-lint"),
        ("mdlint", "markdown-lint"),
        ("tdd", "test-driven-development"),
        ("k8s", "cluster-deploy"),
        ("RÉSUMÉ", "resume-writer"),
        ("lodz", "resume-writer"),
        ("format c#", "csharp-style"),
        ("format c++", "native-style"),
        ("dotnet", "csharp-style"),
        ("请帮我审查代码", "review-zh"),
        ("翻訳してください", "translate-ja"),
        ("ﾄﾞｷｭﾒﾝﾄ", "translate-ja"),
        ("내일 날씨 알려줘", "weather-ko"),
        ("책", "weather-ko"),
        ("pdf", "pdf"),
        (" Do It ", "do-it"),
    ],
)
def test_a_query_finds_its_skill_first(searcher_of, query, expected):
    assert searcher_of(CATALOG).search(query)[0] == expected


@pytest.mark.parametrize("query", ["", " \n", "zzqqxx", "for the zzqqxx", "for the", '"*()', "\0", "\ud800", "/"])
def test_nonsense_finds_nothing(searcher_of, query):
    assert searcher_of(CATALOG).search(query) == []


@pytest.mark.parametrize(
    "noise",
    ['" OR NEAR(* ^x', "'; DROP TABLE search; --", "\0", "\udfff", "x" * 100_000, "语言" * 50_000, "[a-(\\" * 20_000],
    ids=["operators", "sql", "nul", "surrogate", "long word", "long run", "regex"],
)
def test_any_text_is_only_text(searcher_of, noise):
    searcher = searcher_of(CATALOG | by_name(skill("noisy", noise, noise, noise)))
    assert "cluster-deploy" in searcher.search(f"kubernetes {noise}")


def test_stop_words_alone_do_not_make_a_hit(searcher_of):
    assert searcher_of(CATALOG).search("for the rollout") == ["cluster-deploy"]


def test_an_abbreviation_is_found_even_where_another_skill_mentions_it(searcher_of):
    skills = CATALOG | by_name(skill("pipeline", "Run checks.", "One of them is mdlint."))
    assert set(searcher_of(skills).search("mdlint")) == {"markdown-lint", "pipeline"}


def test_a_typo_is_a_likelier_reading_than_an_abbreviation(searcher_of):
    skills = by_name(skill("integration", "Join systems."), skill("mover", "Plan a migration."))
    assert searcher_of(skills).search("igration") == ["mover", "integration"]


def test_what_a_skill_says_it_is_not_for_counts_less(searcher_of):
    skills = by_name(
        skill("a", "Edit letters. Do not use for spreadsheets."),
        skill("b", "Edit letters, reports, slides, notes, labels and spreadsheets."),
    )
    assert searcher_of(skills).search("spreadsheets") == ["b", "a"]


def test_a_phrase_beats_its_scattered_words(searcher_of):
    skills = by_name(skill("a", "Review plans, write code."), skill("b", "Write plans, code review."))
    assert searcher_of(skills).search("code review") == ["b", "a"]


def test_copies_follow_the_preferred_skill_and_leave_room_for_others(searcher_of):
    original = skill("release", "Publish a package with notes.")
    copies = {f"mirror{number}/release": original for number in range(6)}
    skills = CATALOG | by_name(original, skill("upload", "Publish a package to a registry.")) | copies
    found = searcher_of(skills).search("publish package")
    assert found[:2] == ["release", "upload"]
    assert set(copies) < set(found)


def test_a_copy_leads_when_it_is_named_or_matches_better(searcher_of):
    searcher = searcher_of(CATALOG | {"ja/pdf": skill("pdf", "文書を編集します")})
    assert searcher.search("ja/pdf")[0] == "ja/pdf"
    assert searcher.search("pdf 文書を編集")[0] == "ja/pdf"
    assert searcher.search("pdf")[0] == "pdf"


def test_ties_go_by_name_and_results_are_capped(searcher_of):
    skills = by_name(*(skill(f"s{number:03}", "Bake bread.") for number in range(450)))
    assert searcher_of(skills).search("bread") == sorted(skills)[:200]


def test_an_empty_view_finds_nothing(new_source):
    assert Searcher([]).search("pdf") == []
    assert Searcher([new_source().serve({})]).search("pdf") == []


def test_a_view_is_refused_until_it_is_indexed(new_source):
    source = new_source()
    source.serve(CATALOG)
    with pytest.raises(NotIndexedError):
        Searcher([(source.database, source.versions(random_skills(1, 1)))])


def test_an_index_built_step_by_step_ranks_like_one_built_at_once(new_source, searcher_of):
    source, skills, rng = new_source(), random_skills(1, 350), random.Random(1)
    for step in range(40):
        for name in rng.sample(sorted(skills), 2):
            del skills[name]
        skills |= random_skills(100 + step, rng.randint(1, 4))
        part = source.serve(skills, prune=step % 3 == 0)
    assert rankings(Searcher([part])) == rankings(searcher_of(skills))


def test_skills_outside_the_view_do_not_alter_the_ranking(new_source, searcher_of):
    source, skills = new_source(), random_skills(1, 40)
    source.serve(skills | random_skills(2, 400))
    assert rankings(Searcher([source.serve(skills)])) == rankings(searcher_of(skills))


def test_a_hidden_word_neither_shows_nor_blocks_a_correction(new_source):
    source = new_source()
    source.serve(CATALOG | by_name(skill("secret", "kuberntes rollouts")))
    searcher = Searcher([source.serve(CATALOG)])
    assert searcher.search("kuberntes") == ["cluster-deploy"]
    assert searcher.search("secret") == []
    assert searcher.search("rolloust") == []


def test_the_split_among_sources_does_not_alter_the_ranking(new_source, searcher_of):
    skills = random_skills(1, 400)
    skills |= {f"mirror/{name}": skills[name] for name in list(skills)[:20]}
    names = list(skills)
    parts = [new_source().serve({name: skills[name] for name in names[start::3]}) for start in range(3)]
    assert rankings(Searcher(parts)) == rankings(Searcher(parts[::-1])) == rankings(searcher_of(skills))


def test_only_new_skills_are_loaded(new_source):
    source = new_source()
    source.serve(CATALOG)
    source.loaded.clear()
    _, served = source.serve(CATALOG | {"pdf": skill("pdf", "Changed.")}, prune=True)
    assert source.loaded == [served["pdf"]]


def test_an_interrupted_run_keeps_its_finished_batches(new_source, searcher_of, monkeypatch):
    monkeypatch.setattr(index, "_BATCH", 20)
    source, skills = new_source(), random_skills(1, 50)

    def load_until_interrupted(version):
        if len(source.loaded) == 45:
            raise InterruptedError
        return source.load(version)

    with pytest.raises(InterruptedError):
        update_index(source.database, source.versions(skills).values(), load_until_interrupted)
    source.loaded.clear()
    assert rankings(Searcher([source.serve(skills)])) == rankings(searcher_of(skills))
    assert len(source.loaded) == 10


def test_many_updates_leave_the_index_compact(new_source):
    source, skills, rng = new_source(), random_skills(1, 200), random.Random(1)
    source.serve(skills)
    at_first = source.bytes_on_disk()
    for _ in range(300):
        name = rng.choice(sorted(skills))
        skills[name] = skills[name]._replace(body=random_text(rng, 30))
        source.serve(skills, prune=True)
        assert len(segments.list_segments(source.database)) <= 5
    assert source.bytes_on_disk() < 1.5 * at_first


def test_pruning_everything_empties_the_index(new_source):
    source = new_source()
    part = source.serve(CATALOG)
    source.serve({}, prune=True)
    assert segments.list_segments(source.database) == []
    with pytest.raises(NotIndexedError):
        Searcher([part])


def test_a_searcher_answers_the_same_while_a_writer_rewrites_the_index(new_source):
    source, skills = new_source(), random_skills(1, 30)
    _, served = source.serve(skills)
    reader = Database(source.database.path, SCHEMA)
    searcher = Searcher([(reader, served)])
    expected = rankings(searcher)
    with ThreadPoolExecutor(3) as pool:
        answers = []
        for step in range(12):
            answers.append(pool.submit(rankings, searcher))
            source.serve(skills | random_skills(100 + step, 20), prune=True)
    assert all(answer.result() == expected for answer in answers)
    assert rankings(searcher) == expected
    reader.close()


@pytest.mark.parametrize("rows", ["id = 0", "id = 1", "id = 2", "id > 2"], ids=["list", "versions", "words", "terms"])
@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM search",
        "UPDATE search SET data = zeroblob(length(data))",
        "UPDATE search SET data = 'text'",
        "UPDATE search SET checksum = checksum + 1",
        "UPDATE search SET (checksum, data) = (SELECT checksum, data FROM search ORDER BY id DESC LIMIT 1)",
    ],
    ids=["lost", "zeroed", "retyped", "checksum", "misplaced"],
)
def test_a_damaged_row_is_reported(new_source, damage, rows):
    database, served = new_source().serve(CATALOG)
    database.query(f"{damage} WHERE {rows}")
    with pytest.raises(DamagedError) as caught:
        Searcher([(database, served)]).search("kuberntes rollout")
    assert caught.value.path == database.path


def test_a_writer_does_not_copy_damage_into_a_new_segment(new_source):
    source = new_source()
    source.serve(CATALOG)
    source.database.query("UPDATE search SET data = zeroblob(9) WHERE id = 3")
    with pytest.raises(DamagedError):
        source.serve(CATALOG | random_skills(1, 10))


def test_the_schema_is_imported_without_the_stemmer():
    code = "import sys, skillpack.snapshots.search.index; assert 'Stemmer' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])


@pytest.mark.parametrize("query", ["CI/CD", "/ci-cd", "CiCd", "ci_cd/"])
def test_a_name_comes_first_with_any_separators_or_none(searcher_of, query):
    rival = skill("cicd-pro", "CI/CD for CI/CD people, or CICD.", "# CI/CD\nCICD")
    assert searcher_of(by_name(skill("ci-cd", "Pipelines."), rival)).search(query)[0] == "ci-cd"


def test_a_name_with_symbols_is_not_taken_for_its_bare_letters(searcher_of):
    names = ("c", "cpp", "csharp", "cats", "net", "dotnet", "asp-net", "asp-net-pro", "a-b", "ab")
    searcher = searcher_of({name: skill(name, "ASP.NET." if name == "asp-net-pro" else "Helps.") for name in names})
    for symbols, letters in ("C++", "cpp"), ("c#", "csharp"), (".NET", "dotnet"):
        assert searcher.search(symbols) == searcher.search(letters)
    assert [searcher.search(query)[0] for query in ("ASP.NET", "A B", "AB")] == ["asp-net", "a-b", "ab"]
