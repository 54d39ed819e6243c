"""Tables as programs and spreadsheets write them give the numbers of a clean one, or a message with the cause."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mtil_baselines.own_data.layouts import table
from mtil_baselines.own_data.naming import Naming
from mtil_baselines.own_data.sources import read_source

pytestmark = pytest.mark.usefixtures("mtil")  # for its scratch folder

CLEAN = "episode,obs_x,obs_touch,action\n0,-1.5,1,0.25\n0,1234.5,0,-0.5\n1,0.125,1,2\n"
SEMICOLONS = CLEAN.replace(",", ";")
DECIMAL_COMMAS = SEMICOLONS.replace(".", ",")


def read(content, name="a.csv", **naming):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_source(name, "", Naming.of(**naming))


def row_of(names):
    return f"{names}\n{','.join(f'{index}.5' for index in range(names.count(',') + 1))}\n"


SAVED = {
    "semicolons": SEMICOLONS,
    "decimal commas": DECIMAL_COMMAS,
    "decimal commas in quotes": 'episode,obs_x,obs_touch,action\n0,"-1,5",1,"0,25"\n0,"1234,5",0,"-0,5"\n1,"0,125",1,2',
    "thousands with points": DECIMAL_COMMAS.replace("1234", "1.234"),
    "thousands with spaces": DECIMAL_COMMAS.replace("1234", "1\N{NO-BREAK SPACE}234"),
    "thousands with commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "a line for Excel": "sep=;\n" + DECIMAL_COMMAS,
    "a title": "Observations and actions, run 3\nExported,2024\n\n" + CLEAN,
    "a row of groups": ",observation,,\n" + CLEAN,
    "a row of units": CLEAN.replace("action\n", "action\n,m,,rad/s\n"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-8 with its mark": CLEAN.encode("utf-8-sig"),
    "a text in Latin-1": CLEAN.replace("action\n", "action,note\n").replace("25\n", "25,café\n").encode("latin-1"),
    "a Unicode minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "an accountant's minus": CLEAN.replace("-1.5", "(1.5)").replace("-0.5", "0.5-"),
    "True and False": CLEAN.replace("5,1,", "5,True,").replace("5,0,", "5,FALSE,"),
    "old line ends": CLEAN.replace("\n", "\r"),
    "empty rows": CLEAN.replace("\n1,", "\n\n  \n1,") + ",,,\n# the end\n",
    "spaces": CLEAN.replace(",", " , "),
    "a separator at each line's end": CLEAN.replace("\n", ",\n"),
    "a flag that is blank unless set": CLEAN.replace("action\n", "action,done\n").replace("-0.5\n", "-0.5,True\n"),
    "ids that are texts": CLEAN.replace("\n0,", "\nfirst,").replace("\n1,", "\nsecond,"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
@pytest.mark.parametrize("rows_at_once", [1, 200])
def test_it_gives_the_numbers_of_a_clean_file(content, rows_at_once, monkeypatch):
    monkeypatch.setattr(table, "_FEWEST_ROWS_AT_ONCE", rows_at_once)
    monkeypatch.setattr(table, "_CELLS_AT_ONCE", 0)
    task = read(content)
    assert task.observations.tolist() == [[-1.5, 1], [1234.5, 0], [0.125, 1]]
    assert task.actions.tolist() == [[0.25], [-0.5], [2]]
    assert task.episode_ends.tolist() == [2, 3]
    assert (task.columns.inputs, task.columns.outputs) == (("obs_x", "obs_touch"), ("action",))


def test_tabs_in_a_txt():
    assert read(CLEAN.replace(",", "\t"), "A.TXT").actions.tolist() == [[0.25], [-0.5], [2]]


@pytest.mark.parametrize(("in_header", "delimiter"), [(",", ","), (",", " "), (" ", " "), ("\t", "\t"), (", ", "\t")])
def test_savetxt_keeps_its_first_column(in_header, delimiter):
    numbers = np.arange(6).reshape(2, 3) - 1.5
    np.savetxt("a.csv", numbers, header=in_header.join(["obs_0", "obs_1", "action_0"]), delimiter=delimiter)
    task = read_source("a.csv", "", Naming())
    assert task.columns.inputs == ("obs_0", "obs_1")
    np.testing.assert_array_equal(np.hstack([task.observations, task.actions]), numbers)


@pytest.mark.parametrize(
    ("names", "inputs", "outputs"),
    [
        ("obs_y,obs_x,action_throttle,action_steer", "obs_y obs_x", "action_throttle action_steer"),
        ("obs_10,obs_2,action_1,obs_1,action_0", "obs_1 obs_2 obs_10", "action_0 action_1"),
        ("obs_vel_1,obs_pos_0,obs_vel_0,action", "obs_vel_0 obs_pos_0 obs_vel_1", "action"),
        ("obs_0,obs_next_0,next_obs_0,action_0,action_logp,action_log_prob", "obs_0", "action_0"),
        ("obs[0],obs_mean_0,obstacle,act0,action_std_0,actor", "obs[0]", "act0"),
        ("obs_x,obs_x_next,action_steer,action_logits_0", "obs_x", "action_steer"),
        ("state_0,state_1,action", "state_0 state_1", "action"),
    ],
)
def test_what_is_surely_a_component_is_taken_in_its_order(names, inputs, outputs):
    task, columns = read(row_of(names)), names.split(",")
    assert task.columns.inputs == tuple(inputs.split())
    assert task.columns.outputs == tuple(outputs.split())
    taken = [*task.observations[0], *task.actions[0]]
    assert taken == [columns.index(name) + 0.5 for name in (inputs + " " + outputs).split()]
    assert set(task.left_out) == set(columns) - {*inputs.split(), *outputs.split()}


@pytest.mark.parametrize(
    ("names", "doubtful", "keyword"),
    [
        ("obs_0,action_0,action_gripper", "action_gripper", "action_columns"),
        ("obs_0,action,action_0", "action", "action_columns"),
        ("obs_x,obs_time,action", "obs_time", "observation_keys"),
    ],
)
def test_a_doubtful_column_is_refused_with_the_flag_that_settles_it(names, doubtful, keyword):
    with pytest.raises(ValueError, match=f"^a.csv: {doubtful} may or may not.*--{keyword.replace('_', '-')}"):
        read(row_of(names))
    columns = read(row_of(names), **{keyword: [doubtful.upper()]}).columns
    assert doubtful in columns.inputs + columns.outputs


@pytest.mark.parametrize(
    ("columns", "ends"),
    [
        *(
            ({name: [4, 4, 7, 7, 7]}, [2, 5])
            for name in ("ep", "Episode ID", "traj_id", "episode_idx", "trial", "demo")
        ),
        *(({name: [0, 1, 0, 0, 0]}, [2, 5]) for name in ("terminated", "is_last", "next.done", "episode_end")),
        *(({name: [True, False, True, False, False]}, [2, 5]) for name in ("is_first", "episode_start")),
        ({"step": [1, 2, 1, 2, 3]}, [2, 5]),
        ({"time": [0, 0.1, 0, 0.1, 0.2]}, [2, 5]),
        ({"t": [20, 21, 20, 19, 22]}, [5]),  # a temperature
        ({"eps": [0.5, 0.4, 0.5, 0.3, 0.5], "length": 0.5}, [5]),  # an exploration rate, and a pole
        ({"done": [1, 0, 0, 0, 0], "truncated": [0, 0, 1, 0, 0]}, [1, 3, 5]),
        ({"episode": [0, 0, 0, 1, 1], "done": [0, 1, 1, 0, 0]}, [3, 5]),  # it stays set after a success
        ({"episode": [0, 1, 1, 0, 0], "step": [0, 0, 1, 0, 1]}, [1, 3, 5]),  # two logs, joined
    ],
)
def test_episodes_are_told_by_any_usual_column(columns, ends):
    frame = pd.DataFrame({"obs": np.arange(5.0), "action": 0.5, **columns})
    for task in (read(frame.to_csv(index=False)), read_source(frame, "", Naming())):
        assert task.episode_ends.tolist() == ends
        assert task.observations.ravel().tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("counter", [{}, {"step": [0, 0, 1, 1, 2]}])
def test_the_interleaved_episodes_of_several_environments_are_put_together(counter):
    task = read(pd.DataFrame({"obs": range(5), "action": 0.5, "episode": [0, 1, 0, 1, 0], **counter}).to_csv())
    assert task.observations.ravel().tolist() == [0, 2, 4, 1, 3]
    assert task.episode_ends.tolist() == [3, 5]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,action\n1,2\n", "--observation-keys, or observation_keys= in Python, from x"),
        ("obs,torque\n1,2\n", "--action-columns"),
        ("obs,action\n1,\n", "row 2 has '' for action"),
        ("Title\n\nobs,action\n1,2\n\nnan,2\n", "row 6 has 'nan' for obs"),
        ("obs,action\n1,2\n1e99,2\n", "row 3 has .* for obs"),
        ("obs;action\n1,5;2\n1.5;2\n", "row 3 has '1.5' for obs"),
        ("obs;action\n1;2\n1,234;2\n", "row 3 has '1,234' for obs, which may have decimals or thousands"),
        ("obs;action\n1.234;2\n", "row 2 has '1.234' for obs, which may have decimals or thousands"),
        ("obs,action\n1,2\n1,5,2\n", "row 3 has more cells than the 2 names"),
        ("obs,action\n1,5,2,5\n", "more cells than the 2 names"),
        ("obs,action\n1,2\n1,5,2,5\n", "do not fit its 2 names"),
        ("obs,OBS,action\n1,2,3\n", "more than one column or array"),
        ("episode,obs,action\n0,1,2\n,1,2\n", "row 3 has no episode"),
        ("episode,done,obs,action\n0,1,1,2\n0,0,1,2\n", "episode and done disagree"),
        ("1,2\n3,4\n", "no row that names its columns"),
        ("obs,action\n", "it is empty"),
        ("", "it is empty"),
    ],
)
def test_a_wrong_table_is_named_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=f"^a.csv: .*{cause}"):
        read(text)
