"""The worker's Faust topology.

    Kafka -> fetch -> decode -> ingest -> Redis windows and journal
    journal, from every worker -> schedule -> score -> publish -> Redis keys and Kafka

Channels carry whole batches and have no buffer. Each agent thus works on one batch while the next
agent works on the batch before it, and a slow agent pauses the fetching. A small batch passes every
stage before the next is fetched: the stages share the GIL, so overlap would only add latency.
"""

from faust import StreamT

from broadstreet.pipeline.batch_decoder import InputBatch
from broadstreet.worker.faust_app import FailFastApp, UnbufferedChannel
from broadstreet.worker.maintenance import Maintenance
from broadstreet.worker.stages import FetchResult, ScoreRequest, ScoreStep, Stages

_MAINTENANCE_INTERVAL_S = 0.5
_MEMORY_RELEASE_INTERVAL_S = 3  # released pages have to be faulted in again


def build_app(
    name: str, stages: Stages, maintenance: Maintenance, *, until_drained: bool
) -> FailFastApp:
    """Return an application that runs until a rebalance or, with `until_drained`, until idle."""
    app = FailFastApp(name)
    fetch_results = UnbufferedChannel[FetchResult](app)
    batches = UnbufferedChannel[InputBatch](app)
    score_requests = UnbufferedChannel[ScoreRequest](app)
    score_steps = UnbufferedChannel[ScoreStep](app)

    @app.task
    async def fetch() -> None:
        while True:
            await fetch_results.put(result := await stages.fetch.fetch_records())
            await fetch_results.join()
            if result.ends_small_batch:
                await batches.join()
                await score_steps.join()

    @app.agent(fetch_results)
    async def decode(stream: StreamT[FetchResult]) -> None:
        async for result in stream:
            if batch := await stages.decode.decode_records(result):
                await batches.put(batch)

    @app.agent(batches)
    async def ingest(stream: StreamT[InputBatch]) -> None:
        async for batch in stream:
            await stages.ingest.store_batch(batch)

    @app.task
    async def schedule() -> None:
        while not stages.schedule.is_revoked:
            await score_requests.put(await stages.schedule.read_request())
            await score_requests.join()
            if until_drained and stages.schedule.is_drained:
                await score_steps.join()
                if stages.schedule.is_published:
                    return
        await score_steps.join()  # so that the index matches Redis, and can be kept

    @app.agent(score_requests)
    async def score(stream: StreamT[ScoreRequest]) -> None:
        async for request in stream:
            async for step in stages.score.compute_steps(request):
                await score_steps.put(step)

    @app.agent(score_steps)
    async def publish(stream: StreamT[ScoreStep]) -> None:
        async for step in stream:
            await stages.erase.erase_users(step)
            await stages.publish.publish_step(step)

    app.timer(_MAINTENANCE_INTERVAL_S)(maintenance.detect_data_loss)
    app.timer(_MAINTENANCE_INTERVAL_S)(maintenance.renew_keys)
    app.timer(_MAINTENANCE_INTERVAL_S)(maintenance.update_metrics)
    app.timer(_MAINTENANCE_INTERVAL_S)(maintenance.commit_offsets)
    app.timer(_MAINTENANCE_INTERVAL_S)(maintenance.count_areas)
    app.timer(_MAINTENANCE_INTERVAL_S)(maintenance.forecast_job.poll)
    app.timer(_MEMORY_RELEASE_INTERVAL_S)(maintenance.release_memory)
    app.task(maintenance.area_job.deliver_messages)
    return app
