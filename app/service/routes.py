"""The REST routes."""

import base64
import uuid
from importlib.resources import files
from typing import Annotated, Any, Literal

import polars as pl
from fastapi import APIRouter, Depends, HTTPException, Query, Request, UploadFile
from fastapi.responses import FileResponse, JSONResponse, Response
from pydantic import TypeAdapter

from ...core.errors import InputError, ServerError
from ...core.files.writer import write_table
from ...core.queries import normalise
from ...labeling.training.card import render
from .desk import Desk
from .options import MOST_PRODUCTS
from .shapes import JobState, JudgmentRequest, LabelPage, LabelRequest, Labels, Rated, RerankRequest

router = APIRouter()
_CURSOR = TypeAdapter(tuple[str, str, str])
_PAGE_FILES = {
    "/review": ("review.html", "text/html"),
    "/review.css": ("review.css", "text/css"),
    "/review.js": ("review.js", "text/javascript"),
}
_ONLY_OUR_OWN = {"Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'"}


async def _desk(request: Request) -> Desk:
    return request.app.state.desk


OurDesk = Annotated[Desk, Depends(_desk)]


async def _job(job_id: str, desk: OurDesk) -> JobState:
    if job_id not in desk.jobs.states:
        raise HTTPException(404, "There is no such job.")
    return desk.jobs.states[job_id]


OurJob = Annotated[JobState, Depends(_job)]


@router.post("/v1/labels", response_model=Labels)
async def label_products(request: LabelRequest, desk: OurDesk) -> Response:
    """A label for each product, in order. Each is stored before it is returned."""
    return JSONResponse({"labels": await desk.label(request)})


@router.get("/v1/labels", response_model=LabelPage)
def list_labels(
    desk: OurDesk,
    query: str | None = None,
    product_id: str | None = None,
    limit: Annotated[int, Query(ge=1, le=MOST_PRODUCTS)] = 100,
    after: Annotated[str | None, Query(description="The last page's `next`.")] = None,
) -> Response:
    """The judge's stored labels, by query and product."""
    try:
        start = _CURSOR.validate_json(base64.urlsafe_b64decode(after)) if after else None
    except ValueError:
        raise InputError("`after` takes the `next` of an earlier page.") from None
    rows, last = desk.labels.page(start, limit, query=query, product_id=product_id)
    cursor = last and base64.urlsafe_b64encode(_CURSOR.dump_json(last)).decode()
    return JSONResponse({"labels": rows.to_dicts(), "next": cursor})


@router.post("/v1/rerank")
@router.post("/v2/rerank")
async def rerank(request: RerankRequest, desk: OurDesk) -> dict[str, Any]:
    """For Cohere, Jina and vLLM clients. A text is read as a title, and an object as a product."""
    first = desk.judge.manifest.fields[0]
    documents = [{"text": one} if isinstance(one, str) else one for one in request.documents]
    products = [
        desk.shelf.fields_of({first: one["text"], **one} if "text" in one else one)
        for one in documents
    ]
    found = await desk.score(request.query, products)
    if found["error"].count():
        raise InputError(f"A document could not be scored: {found['error'].drop_nulls()[0]}")
    best = found.with_row_index().sort("relevance", descending=True, maintain_order=True)
    results = [
        {"index": n, "relevance_score": score}
        | (
            {}
            if request.return_documents is False
            else {"document": {"text": products[n].get(first, "")}}
        )
        for n, score in best.select("index", "relevance").rows()[: request.top_n or None]
    ]
    return {"id": uuid.uuid4().hex, "model": desk.judge.name, "results": results}


@router.post("/v1/judgments")
def add_judgments(request: JudgmentRequest, desk: OurDesk) -> dict[str, int]:
    """Human grades on the judge's scale. A rater's new grade replaces their earlier one."""
    return {"stored": desk.add_judgments(request.judgments)}


@router.delete("/v1/judgments")
def remove_judgment(pair: Annotated[Rated, Query()], desk: OurDesk) -> dict[str, int]:
    """Take one rater's grade back."""
    key = normalise(pair.query), pair.market, str(pair.product_id), pair.rater
    return {"removed": desk.store.judgments.remove(desk.judge.manifest.scale, *key)}


@router.get("/v1/judge")
async def describe_judge(desk: OurDesk) -> dict[str, Any]:
    """The manifest, and a trained judge's model card."""
    judge = desk.judge
    long = dict.fromkeys(("training_queries", "canaries"), True)
    hidden: Any = long | {member: {"manifest": long} for member in ("first", "last")}
    manifest, model = judge.manifest.model_dump(mode="json", exclude=hidden), judge.members[-1]
    card = render(model.manifest) if model.manifest.report else None
    return {"judge": judge.name, "fingerprint": judge.fingerprint, **manifest, "card": card}


@router.post("/v1/jobs", status_code=202)
def add_job(file: UploadFile, desk: OurDesk) -> JobState:
    """Label a file of pairs in the background."""
    return desk.jobs.add(file.filename or "", file.file)


@router.get("/v1/jobs")
async def list_jobs(desk: OurDesk) -> dict[str, list[JobState]]:
    return {"jobs": list(desk.jobs.states.values())}


@router.get("/v1/jobs/{job_id}")
async def watch_job(job: OurJob) -> JobState:
    return job


@router.post("/v1/jobs/{job_id}/cancel")
def cancel_job(job: OurJob, desk: OurDesk) -> JobState:
    """What it has scored stays in the store."""
    desk.jobs.cancel(job)
    return job


@router.delete("/v1/jobs/{job_id}", status_code=204)
def remove_job(job: OurJob, desk: OurDesk) -> None:
    """Cancel a job, and delete its files."""
    desk.jobs.remove(job)


@router.get("/v1/jobs/{job_id}/result", response_class=FileResponse)
def download_result(
    job: OurJob, desk: OurDesk, format: Literal["parquet", "csv", "jsonl"] = "parquet"
) -> Response:
    if job.status != "done":
        raise HTTPException(409, f"The job is {job.status}.")
    result = desk.jobs.result(job)
    if not (wanted := result.with_suffix(f".{format}")).exists():
        write_table(pl.scan_parquet(result), wanted)
    return FileResponse(wanted, filename=wanted.name, media_type="application/octet-stream")


@router.get("/v1/review")
def pairs_to_review(desk: OurDesk) -> dict[str, Any]:
    """The next pairs for a rater, without the model's answers."""
    return {"grades": desk.judge.manifest.scale.grades[::-1], "pairs": desk.to_review()}


@router.get("/health")
async def health() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/health/ready")
def readiness(desk: OurDesk) -> dict[str, str]:
    """503 while new pairs can't be scored."""
    try:
        desk.live.connect()
    except InputError as error:
        raise ServerError(str(error)) from None
    return {"status": "ready"}


@router.get("/review", include_in_schema=False)
@router.get("/review.css", include_in_schema=False)
@router.get("/review.js", include_in_schema=False)
def review_page(request: Request) -> Response:
    name, kind = _PAGE_FILES[request.scope["route"].path]
    content = (files("shelfjudge.app.service") / "review" / name).read_bytes()
    return Response(content, headers=_ONLY_OUR_OWN, media_type=kind)
