"""Plays a workflow's jobs in order: its `run` steps in real bash, with expressions filled in."""

import json
import os
import re
import subprocess

_PATH = r"[\w.-]+"


def _text(value):
    return json.dumps(value) if isinstance(value, bool) else str(value)


class Workflow:
    def __init__(self, document, root, scratch, **github):
        self.document, self.root, self.scratch = document, root, scratch
        self.values = {f"github.{key}": value for key, value in github.items()}
        self.results, self.ran_on, self.log = {}, [], ""

    def play(self, kept=()):
        """The `kept` jobs keep their results and outputs, as in "Re-run failed jobs"."""
        for name, job in self.document["jobs"].items():
            if name in kept:
                continue
            needed = all(self.results[each] == "success" for each in job.get("needs", ()))
            if not self._holds(job.get("if"), needed):
                result = "skipped"
            else:
                matrix = self._fill(job["strategy"]["matrix"]) if "strategy" in job else None
                entries = matrix["include"] if matrix else [{}]
                passed = [self._job(name, job, entry) for entry in entries]
                result = "success" if all(passed) else "failure"
            self.results[name] = self.values[f"needs.{name}.result"] = result
        return self

    @property
    def summary(self):
        return (self.scratch / "summary").read_text()

    def _job(self, name, job, entry):
        self.values = {k: v for k, v in self.values.items() if not k.startswith("steps.")}
        self.values |= {f"matrix.{key}": value for key, value in entry.items()}
        if entry:
            self.ran_on.append(self._fill(job["runs-on"]))
        passing = True
        for step in job["steps"]:
            if "run" in step and self._holds(step.get("if"), passing):
                passing &= self._step(step, {**job.get("env", {}), **step.get("env", {})})
        for key, value in job.get("outputs", {}).items():
            output = f"needs.{name}.outputs.{key}"
            self.values[output] = self._fill(value) or (
                self.values.get(output, "") if entry else ""
            )
        return passing

    def _step(self, step, variables):
        assert "${{" not in step["run"]
        output = self.scratch / "output"
        output.write_text("")
        env = os.environ | {key: _text(self._fill(value)) for key, value in variables.items()}
        env |= {
            "GITHUB_OUTPUT": str(output),
            "GITHUB_PATH": str(self.scratch / "path"),
            "GITHUB_STEP_SUMMARY": str(self.scratch / "summary"),
            "GITHUB_REF_NAME": self.values.get("github.ref_name", ""),
            "GITHUB_REPOSITORY": "owner/project",
            "CUDA_VISIBLE_DEVICES": "0,1,2,3,4,5,6,7",
            "PATH": f"{self.scratch}/bin{os.pathsep}{env['PATH']}",
        }
        command = ["bash", "-eo", "pipefail", "-c", step["run"]]
        done = subprocess.run(command, cwd=self.root, env=env, capture_output=True, text=True)
        self.log += done.stdout + done.stderr
        for line in output.read_text().splitlines():
            key, value = line.split("=", 1)
            self.values[f"steps.{step['id']}.outputs.{key}"] = value
        return done.returncode == 0

    def _holds(self, condition, so_far):
        parts = condition.split(" && ") if condition else []
        tests = [self._value(each) for each in parts if each != "always()"]
        return (so_far or "always()" in parts) and all(tests)

    def _fill(self, text):
        whole = re.fullmatch(r"\$\{\{ (.*) \}\}", text)
        return self._value(whole[1]) if whole else text

    def _value(self, expression):
        """As on GitHub, what does not exist is empty."""
        if " || " in expression:
            return next(filter(None, map(self._value, expression.split(" || "))), "")
        if " && " in expression:
            values = list(map(self._value, expression.split(" && ")))
            return values[-1] if all(values) else ""
        if test := re.fullmatch(r"(\S+) ([!=])= (\S+)", expression):
            return (self._value(test[1]) == self._value(test[3])) == (test[2] == "=")
        if expression.startswith("'"):
            return expression.strip("'")
        if expression.startswith("join(github.event.pull_request.labels"):
            return self._value("github.labels")
        if call := re.fullmatch(rf"fromJSON\(({_PATH})\)(?:\[0\]\.(\w+))?", expression):
            value = json.loads(self._value(call[1]))
            return value[0][call[2]] if call[2] else value
        assert re.fullmatch(_PATH, expression), expression
        return self.values.get(expression, "")
