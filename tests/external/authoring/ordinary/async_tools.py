"""Tools that use asyncio."""

import asyncio
import time

import httpx

from toolbay import tool


@tool
async def gather_texts(url: str, count: int) -> list[str]:
    async with httpx.AsyncClient(timeout=20) as client:
        responses = await asyncio.gather(*(client.post(url, content=str(n)) for n in range(count)))
    return [response.text for response in responses]


@tool
async def give_up(slow_url: str, quick_url: str) -> list[str]:
    """Abandons two requests in different ways, and then makes one more."""
    outcomes = []
    async with httpx.AsyncClient() as client:
        try:
            await client.get(slow_url, timeout=0.1)
        except httpx.TimeoutException as error:
            outcomes.append(type(error).__name__)
        try:
            await asyncio.wait_for(client.get(slow_url), 0.1)
        except TimeoutError as error:
            outcomes.append(type(error).__name__)
        response = await client.get(quick_url)
    return [*outcomes, response.text]


@tool
def sleep_in_turn(delays: list[float]) -> tuple[list[float], float]:
    """Gives the delays in the order in which they ended, and the time that all of them took."""
    ended: list[float] = []

    async def sleep(delay: float) -> None:
        await asyncio.sleep(delay)
        await asyncio.to_thread(ended.append, delay)

    async def sleep_all() -> None:
        async with asyncio.TaskGroup() as group:
            for delay in delays:
                group.create_task(sleep(delay))

    start = time.monotonic()
    asyncio.run(sleep_all())
    return ended, time.monotonic() - start


@tool
async def wait_for_nothing() -> None:
    await asyncio.Event().wait()
