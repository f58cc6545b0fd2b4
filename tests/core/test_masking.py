import shlex
import string

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from jobtop.masking import mask, mask_text
from jobtop.sources.linux.procfs import Procfs
from jobtop.sources.process.launch import MAX_COMMAND, read_launch
from tests.support.commands import example, examples
from tests.support.processes import run_jobtop


@pytest.mark.parametrize(
    ("command", "masked"),
    [
        ("train --token=s3cret --lr=1", "train --token=*** --lr=1"),
        ("train --hf_token s3cret --lr 1", "train --hf_token *** --lr 1"),
        ("train '--password=two words'", "train --password=***"),
        ("train --api-key s3cret", "train --api-key ***"),
        ("jupyter --ServerApp.token=s3cret", "jupyter --ServerApp.token=***"),
        ("env AWS_SECRET_ACCESS_KEY=s3cret run", "env AWS_SECRET_ACCESS_KEY=*** run"),
        ("bash -lc 'API_KEY=s3cret train'", "bash -lc 'API_KEY=*** train'"),
        ("psql postgres://ml:s3@cret@db/runs", "psql postgres://ml:***@db/runs"),
        ("redis-cli -u redis://:s3cret@db", "redis-cli -u redis://:***@db"),
        ("curl 'https://a/b?x=1&access_token=s3cret&y=2'", "curl 'https://a/b?x=1&access_token=***&y=2'"),
        ("curl -H 'Authorization: Bearer s3cret'", "curl -H 'Authorization: Bearer ***'"),
        (
            "sh -c 'train --token s3cret && up --secret=\"a b\"'",
            "sh -c 'train --token *** && up --secret=***'",
        ),
        ("""run '{"password": "s3cret", "lr": 1}'""", """run '{"password": ***, "lr": 1}'"""),
        ("serve --api-key s3cret org/model7b", "serve --api-key *** org/model7b"),
        ("serve --api-key *** 0th3rk3y", "serve --api-key *** ***"),
        ("qsub -v TOKEN=s3cret,A=1", "qsub -v TOKEN=***,A=1"),
        ("run amqp://a:s3@one,amqp://b:cret@two", "run amqp://a:***@one,amqp://b:***@two"),
        (f"login hf_{'aB3' * 11}", "login hf_***"),
    ],
)
def test_secrets_are_masked(command, masked):
    assert mask(shlex.split(command)) == tuple(shlex.split(masked))


@pytest.mark.parametrize(
    "command",
    [
        "train --tokenizer gpt2 --max-tokens=512 --max_new_tokens 20",
        "train --eos-token '</s>' --pad_token=0",
        "train --key-file id.pem --token-file /run/token --bypass cache",
        "train --use-auth --lr 1",
        "git clone ssh://git@host:22/repo https://host:8080/a@b",
        "sh -c 'cd $PWD && passwd ml'",
    ],
)
def test_what_only_resembles_a_secret_is_kept(command):
    assert mask(shlex.split(command)) == tuple(shlex.split(command))


def test_no_secret_in_the_table_is_left():
    assert [e.line for e in examples("secrets") if e.leaked_in("\0".join(mask(e.command)))] == []


def test_no_secret_in_the_table_is_left_inside_a_script():
    for wrap in (lambda c: ["sh", "-c", f"cd /a && {shlex.join(c)}"], lambda c: ["ssh", "a", shlex.join(c)]):
        assert [e.line for e in examples("secrets") if e.leaked_in("\0".join(mask(wrap(e.command))))] == []


def test_nothing_in_the_table_of_readable_commands_is_masked():
    assert [e.line for e in examples("readable") if mask(e.command) != e.command] == []
    scripts = [("sh", "-c", shlex.join(e.command)) for e in examples("readable")]
    assert [script for script in scripts if mask(script) != script] == []


# The mark is in no boolean, path or option, and is too short to be masked for its shape.
MARK = "Q7#z"
AROUND_MARK = st.lists(
    st.sampled_from([*string.punctuation, *"aZ1 é", ",b=", ".py", "--", "$A", "12"]),
    max_size=6,
).map("".join)
PLACES = [
    "train --password {} --lr 1",
    "train --passphrase={} --lr 1",
    "train --api-key={} --lr 1",
    "train --token {} --lr 1",
    "docker run -e DB_PASSWORD={} image",
    "docker run --env=DB_PASSWD={} image",
    "train +db.password={} lr=1",
    "train --db postgresql://ml:{}@db/runs",
    "env INDEX=redis://:{}@db train",
    "mysql -p{} runs",
    "curl -u ml:{} https://a",
]


@given(AROUND_MARK, AROUND_MARK)
def test_a_password_is_masked_whatever_characters_it_has(start, end):
    assume(not (start.startswith("--") and "=" in start))  # that is another option
    for place in PLACES:
        command = [word.replace("{}", start + MARK + end) for word in place.split()]
        for masked in mask(command), mask(["sh", "-c", shlex.join(command)]):
            assert MARK not in " ".join(masked)


@given(AROUND_MARK, AROUND_MARK)
def test_a_password_that_is_an_argument_is_masked_whole(start, end):
    password = start + MARK + end
    command = ["train", f"--password={password}", f"postgresql://ml:{password}@db/runs", "--lr=1"]
    assert mask(command) == ("train", "--password=***", "postgresql://ml:***@db/runs", "--lr=1")


def test_a_title_is_not_read_as_a_script():
    assert mask(["train --password a;b|c(d --token=e&f --lr 1"]) == (
        "train --password *** --token=*** --lr 1",
    )


def test_masking_again_changes_nothing():
    masked = [mask(e.command) for e in examples("secrets")]
    assert [command for command in masked if mask(command) != command] == []


def test_a_cut_shows_no_part_of_a_secret():
    for e in examples("secrets"):
        middle = "\0".join(e.command).index(e.secrets[-1]) + len(e.secrets[-1]) * 3 // 4
        assert not e.leaked_in("\0".join(mask(e.command, middle))), e.line


@pytest.mark.parametrize(
    "line",
    [
        "train --db postgres://ml:«swordf»",
        "train hf_«aB3xQ9z»",
        "sh -c 'train --password \"«two wor»'",
        """train '{"token": "«two wor»'""",
        "train '-----BEGIN PRIVATE KEY-----«MIIEvQ»'",
    ],
)
def test_a_secret_that_was_already_cut_short_is_masked(line):
    cut = example(line)
    assert not cut.leaked_in("\0".join(mask(cut.command)))


def test_a_long_command_line_is_masked_before_it_is_cut(spawn):
    start = ["sh", "-c", "echo; read _"]
    padding = "x" * (MAX_COMMAND - len(" ".join([*start, "", "ml:swordf"])))
    child = spawn.command(*start, padding, "ml:swordfish@proxy.example", "more")
    child.stdout.readline()
    assert read_launch(Procfs(), Procfs().stat(child.pid)).command == (*start, padding, "ml:***")


PIECES = [
    *"\"'\\ \n=:;|&(){}[],@/?$<>-ü",
    "token",
    "key",
    "--password",
    "mysql",
    "-p",
    "://",
    "aB3x",
    "login",
]


@given(st.lists(st.lists(st.sampled_from(PIECES)).map("".join), min_size=1))
def test_any_text_keeps_its_arguments(command):
    assert len(mask(command)) == len(command)


@pytest.mark.parametrize(
    "unit",
    ["a", "aB3.", "key=", 'token=\\"', "://a:", "a:b@", "$(a ", "eyJaaaaaaaaa-", 'sh -c "', "-k ", "?a="],
)
def test_hostile_text_is_masked_to_its_end(unit):
    assert mask_text(f"{unit * (20_000 // len(unit))} hf_{'aB3' * 11}").endswith("***")


def test_no_secret_reaches_a_snapshot(spawn):
    child = spawn.command("sh", "-c", "read _", "--token=s3cret", env={"CLEARML_API_SECRET_KEY": "s3cret"})
    output = run_jobtop("snapshot", "--json", "--seconds", 0, "--attach", child.pid).stdout
    assert "--token=***" in output
    assert "s3cret" not in output
