"""A support agent on LangGraph. It names no URL and no key, so the SDK takes the gateway from its environment."""

import json
import sys
from datetime import datetime

import rienda
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage
from langchain_openai import ChatOpenAI


def refund(order: str) -> str:
    """Refund an order, given its number."""
    try:
        rienda.call("refund", {"order": order})
    except rienda.Refused as why:
        return f"No refund was made: {why}"
    return f"Order {order} is refunded."


def main() -> None:
    messages: list[AnyMessage] = []
    for job in rienda.history()["earlier"]:
        if job["state"] == "done":
            messages += [HumanMessage(job["input"]["message"]), AIMessage(str(job["output"]))]
    messages.append(HumanMessage(json.load(sys.stdin)["message"]))
    # The time differs at each start, and replay overlooks that.
    system = f"You answer a shop's customers. It is now {datetime.now().isoformat()}."
    agent = create_agent(ChatOpenAI(model=sys.argv[1]), [refund], system_prompt=system)
    print(agent.invoke({"messages": [*messages]})["messages"][-1].text)


if __name__ == "__main__":
    main()
