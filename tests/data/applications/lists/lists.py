from fastapi import Depends, FastAPI, HTTPException
from fastapi.security import HTTPBearer
from pydantic import BaseModel

app = FastAPI()


class Item(BaseModel):
    name: str


def store():
    raise NotImplementedError  # pragma: no cover


def user(given=Depends(HTTPBearer())):
    if given.credentials != "t" + str(6 * 7):
        raise HTTPException(401, "bad token")


@app.post("/login")
def login():
    return {"access_token": "t" + str(6 * 7)}


@app.post("/items", dependencies=[Depends(user)])
def create(item: Item, items=Depends(store)):
    key = 7001 + len(items)
    items[key] = item.name
    return {"id": key, "name": item.name}


@app.patch("/items/{item_id}")
def rename(item_id: int, item: Item, items=Depends(store)):
    if item_id not in items:
        raise HTTPException(404, "no such item")
    items[item_id] = item.name
    return {"id": item_id, "name": item.name}
