import shlex

import pytest

from jobtop.sources.masking import mask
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


def test_no_secret_reaches_a_snapshot(spawn):
    child = spawn.command("sh", "-c", "read _", "--token=s3cret", env={"CLEARML_API_SECRET_KEY": "s3cret"})
    output = run_jobtop("snapshot", "--json", "--seconds", 0, "--attach", child.pid).stdout
    assert "--token=***" in output
    assert "s3cret" not in output
