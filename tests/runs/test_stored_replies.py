"""The replies that a release stored in a folder spare their requests in every later one."""

import json
import shutil
from pathlib import Path

import pytest
from mock_server import running
from released import replies

import seqfool
from seqfool.runs.replies import REPLIES_FILE

FOLDERS = Path(__file__).parents[1] / "fixtures" / "replies-format-1"


@pytest.mark.parametrize("job", [replies.of_a_function, replies.of_a_server])
def test_a_stored_folder_resumes_and_pays_for_none_of_its_replies_again(job, tmp_path):
    folder = shutil.copytree(FOLDERS / job.__name__, tmp_path / "run")
    entries = list(map(json.loads, (folder / REPLIES_FILE).read_text().splitlines()))
    stored, paid = {each.get("key") for each in entries} - {None}, entries[-1]["used"]["requests"]
    with running() as server:
        is_served = job is replies.of_a_server
        asked = server.prompts if is_served else replies.ASKED
        options = {"base_url": server.url} if is_served else {}
        asked.clear()
        fresh, needed = job(None, **options), len(asked)
        asked.clear()
        resumed = job(folder, same_model=True, **options)
    assert needed - len(asked) == len(stored) - 1 > 5  # The clean text is asked again.
    assert (resumed[0].status, resumed[0].adversarial) == (fresh[0].status, fresh[0].adversarial)
    assert seqfool.load_run(folder).summary["usage"]["requests"] == paid + len(asked)
