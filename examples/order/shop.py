"""The tools of the order workflow: `shop.py TOOL` reads its arguments on stdin and prints its result.

`shop.py show` prints the stock, the orders and the payments.
"""

import functools
import json
import os
import sqlite3
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Tool = Callable[[Json], Json]

STATE = Path(__file__).parent / "state"
PAYMENTS = STATE / "payments.jsonl"
REFUSED = 65  # Tells Rienda that the answer is no, and that nothing was changed.
SCHEMA = """
CREATE TABLE IF NOT EXISTS stock (item TEXT PRIMARY KEY, cents INTEGER, units INTEGER);
CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, state TEXT);
CREATE TABLE IF NOT EXISTS lines (order_id TEXT, item TEXT, units INTEGER);
CREATE TABLE IF NOT EXISTS calls (id TEXT PRIMARY KEY, result TEXT);
INSERT OR IGNORE INTO stock VALUES ('kettle', 3500, 10), ('lamp', 4900, 3), ('mug', 800, 20);
"""


class Refused(Exception):
    pass


def call_id() -> str:
    return os.environ["RIENDA_CALL_ID"]


def connect() -> sqlite3.Connection:
    STATE.mkdir(mode=0o700, exist_ok=True)
    db = sqlite3.connect(STATE / "shop.db", isolation_level=None, timeout=20)
    db.executescript(SCHEMA)
    return db


def transaction(change: Callable[[sqlite3.Connection, Json], Json]) -> Tool:
    """Commits a change together with its call id, which is what makes the tool idempotent."""

    @functools.wraps(change)
    def tool(args: Json) -> Json:
        with closing(connect()) as db, db:
            db.execute("BEGIN IMMEDIATE")
            earlier = db.execute("SELECT result FROM calls WHERE id = ?", [call_id()]).fetchone()
            if earlier:
                return dict(json.loads(earlier[0]))
            result = change(db, args)
            db.execute("INSERT INTO calls VALUES (?, ?)", [call_id(), json.dumps(result)])
            return result

    return tool


def lines_of(db: sqlite3.Connection, order: str) -> list[tuple[str, int]]:
    return db.execute("SELECT item, units FROM lines WHERE order_id = ? ORDER BY rowid", [order]).fetchall()


@transaction
def create_order(db: sqlite3.Connection, args: Json) -> Json:
    order, cents = args["order"], 0
    if db.execute("SELECT 1 FROM orders WHERE id = ? AND state = 'open'", [order]).fetchone():
        raise Refused(f"order {order} exists already")
    db.execute("REPLACE INTO orders VALUES (?, 'open')", [order])
    for item, units in args["items"].items():
        price = db.execute("SELECT cents FROM stock WHERE item = ?", [item]).fetchone()
        if not price:
            raise Refused(f"the shop sells no {item}")
        db.execute("INSERT INTO lines VALUES (?, ?, ?)", [order, item, units])
        cents += price[0] * units
    return {"cents": cents}


@transaction
def cancel_order(db: sqlite3.Connection, args: Json) -> Json:
    db.execute("UPDATE orders SET state = 'cancelled' WHERE id = ?", [args["order"]])
    db.execute("DELETE FROM lines WHERE order_id = ?", [args["order"]])
    return {"cancelled": args["order"]}


@transaction
def take_stock(db: sqlite3.Connection, args: Json) -> Json:
    lines = lines_of(db, args["order"])
    for item, units in lines:
        taken = db.execute("UPDATE stock SET units = units - ? WHERE item = ? AND units >= ?", [units, item, units])
        if not taken.rowcount:
            # The rollback puts back the items before this one, and no other order saw them go.
            raise Refused(f"fewer than {units} of {item} are in stock")
    return {"taken": dict(lines)}


@transaction
def return_stock(db: sqlite3.Connection, args: Json) -> Json:
    lines = lines_of(db, args["order"])
    for item, units in lines:
        db.execute("UPDATE stock SET units = units + ? WHERE item = ?", [units, item])
    return {"returned": dict(lines)}


def append(path: Path, entry: Json) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.write(json.dumps(entry) + "\n")
        file.flush()
        os.fsync(file.fileno())


def payments() -> list[Json]:
    return [json.loads(line) for line in PAYMENTS.read_text("utf-8").splitlines()] if PAYMENTS.exists() else []


def pay(cents: int, reference: str) -> Json:
    append(PAYMENTS, {"receipt": call_id(), "cents": cents, "for": reference})
    return {"receipt": call_id()}


def charge(args: Json) -> Json:
    if args["card"] != "valid":
        raise Refused("the bank declined the card")
    return pay(args["cents"], args["order"])


def refund(args: Json) -> Json:
    return pay(-args["cents"], args["receipt"])


def find_payment(args: Json) -> Json:
    if any(payment["receipt"] == args["call_id"] for payment in payments()):
        return {"ran": True, "result": {"receipt": args["call_id"]}}
    return {"ran": False}


def confirm(args: Json) -> Json:
    if str(args["to"]).endswith(".invalid"):
        raise Refused(f"no mail server takes mail for {args['to']}")
    append(STATE / "outbox.jsonl", {"to": args["to"], "text": f"Order {args['order']} is paid: {args['receipt']}"})
    return {"confirmed": args["order"]}


def show() -> Json:
    with closing(connect()) as db:
        return {
            "stock": dict(db.execute("SELECT item, units FROM stock")),
            "orders": dict(db.execute("SELECT id, state FROM orders")),
            "payments": [payment["cents"] for payment in payments()],
        }


TOOLS = {
    tool.__name__: tool
    for tool in (create_order, cancel_order, take_stock, return_stock, charge, refund, find_payment, confirm)
}


def main() -> int:
    name = " ".join(sys.argv[1:])
    try:
        if name != "show" and name not in TOOLS:
            raise Refused(f"usage: shop.py show|{'|'.join(TOOLS)}")
        print(json.dumps(show() if name == "show" else TOOLS[name](json.load(sys.stdin.buffer))))
    except Refused as why:
        print(why, file=sys.stderr)
        return REFUSED
    return 0


if __name__ == "__main__":
    sys.exit(main())
