"""Batching streams: audio into windows with TimeBatch, and a server's requests with AutoBatch."""

import asyncio

import numpy as np

import gelite
from gelite import ops


def cut_audio_into_windows():
    """Frames of 20 ms become windows of 100 ms, and the end of the stream sends the rest."""
    frames = (
        gelite.Message([np.zeros(320, np.int16)], start=start, end=start + 20, eos=start == 220)
        for start in range(0, 240, 20)
    )
    for window in gelite.primitive("TimeBatch", window=100, batch_dim=0).batches(frames):
        print(f"{window.start}-{window.end} ms: {len(window.tensors[0])} samples")


class Server:
    """Answers requests one by one, but runs its model on up to four at a time."""

    def __init__(self):
        self.requests = asyncio.Queue()
        self.answers = {}
        self.tickets = 0

    async def classify(self, logits):
        self.tickets += 1
        answer = self.answers[self.tickets] = asyncio.get_running_loop().create_future()
        await self.requests.put((logits, self.tickets))  # the ticket is batched as a second tensor
        return await answer

    async def arrivals(self):
        while True:
            yield await self.requests.get()

    async def serve(self):
        node = gelite.primitive("AutoBatch", batch_size=4, timeout=10)
        async for batch in node.live(self.arrivals()):
            logits, tickets = batch.tensors
            print(f"a batch of {batch.count}")
            for ticket, probabilities in zip(tickets, ops.Softmax(logits), strict=True):
                self.answers.pop(ticket).set_result(probabilities)


async def batch_requests():
    """Ten requests make two full batches, and the timeout sends the last two."""
    server = Server()
    async with asyncio.TaskGroup() as tasks:
        serving = tasks.create_task(server.serve())
        requests = np.eye(3, dtype=np.float32)[np.arange(10) % 3]
        answers = await asyncio.gather(*map(server.classify, requests))
        serving.cancel()
    print("classes:", [int(answer.argmax()) for answer in answers])


if __name__ == "__main__":
    cut_audio_into_windows()
    asyncio.run(batch_requests())
