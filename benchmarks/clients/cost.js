// The TypeScript client's side of cost.py. It reads the job, and prints each round's costs, as JSON.
import { json } from "node:stream/consumers";
import { Client } from "pullarm-client";

const { url, key, requests, calls, rounds } = await json(process.stdin);
const client = new Client({ url, key, timeoutMs: 60_000 });

async function cost(times, items, work) {
  const [cpu, wall] = [process.cpuUsage(), performance.now()];
  for (let n = 0; n < times; n++) await work();
  const { user, system } = process.cpuUsage(cpu);
  return [user + system, 1000 * (performance.now() - wall)].map((taken) => taken / times / items);
}

async function post(route, body) {
  const options = { method: "POST", headers: { "X-API-Key": key }, body: JSON.stringify(body) };
  const response = await fetch(url + route, options);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

await cost(5 * calls, 1, () => client.choose(requests[0])); // Warms the compiler.
const found = [];
while (found.length < rounds) {
  const choices = await client.chooseBatch(requests);
  found.push([
    await cost(calls, 1, () => client.choose(requests[0])),
    await cost(calls, 1, () => post("/choose", requests[0])),
    await cost(1, requests.length, () => client.chooseBatch(requests)),
    await cost(1, requests.length, () => post("/choose/batch", { requests })),
    await cost(1, requests.length, () => {
      for (const { decision_id } of choices)
        client.rewardLater({ bandit: requests[0].bandit, decision_id, reward: 1 });
      return client.flush(60_000);
    }),
  ]);
}
console.log(JSON.stringify(found));
