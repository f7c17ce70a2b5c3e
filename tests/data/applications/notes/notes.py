"""A Flask application that keeps its database in its instance folder."""

import os
import sqlite3

from flask import Flask, abort, request, session


def create_app() -> Flask:
    app = Flask(__name__)
    app.secret_key = "for tests"  # pragma: no mutate
    os.makedirs(app.instance_path, exist_ok=True)  # pragma: no mutate
    db = sqlite3.connect(os.path.join(app.instance_path, "notes.db"), isolation_level=None)  # pragma: no mutate
    db.executescript("pragma synchronous = off; create table if not exists note(text)")  # pragma: no mutate

    @app.post("/login")
    def login() -> str:
        session["user"] = "alice"  # pragma: no mutate
        return "welcome"

    @app.post("/notes")
    def add() -> tuple[str, int]:
        if "user" not in session:
            abort(401)
        db.execute("insert into note values (?)", [request.form["text"]])
        return "added", 201

    @app.get("/notes/<int:id>")
    def show(id: int) -> dict[str, str]:
        row = db.execute("select text from note where rowid = ?", [id]).fetchone()
        if row is None:
            abort(404)
        return {"text": row[0]}

    return app
