"""GitHub's command line, as far as baro uses it. It reaches no server."""

import sys

from dsh_sidecar.testing.agents.run import Run


def main(folder: str, record_id: str) -> None:
    scenario = Run(folder, record_id).scenario
    match sys.argv[1:3]:
        case ["--version"]:
            print("gh version 2.0.0 (scripted)")
        case _ if scenario.gh_error:
            sys.exit(scenario.gh_error)
        case ["repo", "view"]:
            print("main")
        case ["pr", "create"]:
            print(scenario.pr_url)
        case _:
            sys.exit("no pull requests found")
