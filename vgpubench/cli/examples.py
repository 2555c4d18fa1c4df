"""The examples that end each page of `--help`. They are shell commands, in lines that fit 80 columns."""

FRONT_PAGE = """
    # Compare two ways to share this computer's cores. It needs no GPU.
    vgpubench run local-cpu-whole local-cpu-split --model resnet50 --mode offline

    # See a command's options and examples.
    vgpubench run --help
"""

BY_COMMAND = {
    "init": """
        # Write the files, then edit lab.yaml.
        vgpubench init
    """,
    "layouts": """
        # See the ways to split an A100 with 80 GB.
        vgpubench layouts --gpu a100-80gb
    """,
    "validate": """
        # Check the lab file and one scenario.
        vgpubench validate lab.yaml scenarios/scenario7.yaml

        # See a scenario with its defaults filled in, on another board.
        vgpubench validate scenario7 --gpu h100-80gb --json
    """,
    "schema": """
        # Print the schema of lab.yaml.
        vgpubench schema lab
    """,
    "selftest": """
        # Test this computer, and keep the logs for a bug report.
        vgpubench selftest --output selftest.zip
    """,
    "doctor": """
        # Check the lab in ./lab.yaml.
        vgpubench doctor

        # Check another lab, which has H100s.
        vgpubench doctor --lab other-lab.yaml --gpu h100-80gb
    """,
    "host": """
        # See whether MIG is on, and change nothing.
        vgpubench host mig-on --check

        # Turn MIG on for one GPU of one host.
        vgpubench host mig-on --host esx1.example.com --gpu-address 0000:3b:00.0
    """,
    "fetch": """
        # Download what `run --all` needs.
        vgpubench fetch

        # Download what two scenarios need.
        vgpubench fetch llm-local-whole llm-local-split
    """,
    "provision": """
        # See what would change, and then change it.
        vgpubench provision scenario7 --dry-run
        vgpubench provision scenario7
    """,
    "run": """
        # Compare two ways to share this computer's cores. It needs no GPU.
        vgpubench run local-cpu-whole local-cpu-split --model resnet50 --mode offline

        # See what the lab can host, and how long it would take.
        vgpubench run --all --dry-run

        # Measure in the background until each comparison is decided.
        vgpubench run --all --ruleset screen --until 3% --budget 12h --detach

        # Go on after an interruption.
        vgpubench run --resume
    """,
    "explore": """
        # Find the best layout for your own model, with 95% of replies in 20 ms.
        vgpubench explore --model ranker.onnx --budget 4h \\
          --latency-bound-ms 20 --latency-percentile 95

        # See the plan for a language model, and the least budget that it needs.
        vgpubench explore --model Qwen/Qwen3-8B --dry-run \\
          --input-tokens 1024 --output-tokens 128 --ttft-ms 2000 --tpot-ms 100
    """,
    "status": """
        # Follow the newest run, such as one started with --detach.
        vgpubench status
    """,
    "import": """
        # Add one submitter's results from a clone of MLPerf's repository.
        vgpubench import inference_results_v1.1/closed/Dell
    """,
    "report": """
        # Print the newest campaign's report, and write it as a web page.
        vgpubench report
        vgpubench report --output report.html

        # Fail if a result is clearly below 95% of what it was before.
        vgpubench report --results after --against before --fail-below 95
    """,
    "advise": """
        # Serve 2,000 BERT samples a second, with a p99 latency of 130 ms.
        vgpubench advise --service bert:2000:130

        # Serve two models, on GPUs that cost 2.50 an hour.
        vgpubench advise --service bert:2000:130 --service resnet50:30000:15 \\
          --price 2.50
    """,
    "teardown": """
        # List what would be removed, and ask before removing it.
        vgpubench teardown
    """,
}
