"""A support agent. Only `refund` knows of Rienda: the SDK finds the gateway and its key in the environment."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

from agents import Agent, Runner, function_tool, set_tracing_disabled


def refund(order: str) -> str:
    """Refund an order, given its number."""
    command = ["rienda", "call", "refund", "--args", json.dumps({"order": order})]
    called = subprocess.run(command, capture_output=True, text=True, check=False)
    crash_if_asked()
    return f"Order {order} is refunded." if called.returncode == 0 else f"No refund was made: {called.stderr}"


def crash_if_asked() -> None:
    """For trying it out: dies at the worst moment, after the refund and before the model hears of it."""
    marker = Path("crash")
    if marker.exists():
        marker.unlink()
        os.kill(os.getpid(), signal.SIGKILL)


def main() -> None:
    # Traces would go straight to OpenAI, with a key that only the gateway knows.
    set_tracing_disabled(True)
    agent = Agent(
        name="Support",
        instructions="You are a helpful assistant.",
        model=sys.argv[1],
        tools=[function_tool(refund)],
    )
    print(Runner.run_sync(agent, json.load(sys.stdin)["message"]).final_output)


if __name__ == "__main__":
    main()
