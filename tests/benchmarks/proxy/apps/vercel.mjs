// An agent on the Vercel AI SDK, which knows nothing of caching or of warmprefix.
// node vercel.mjs PROVIDER MODEL TASK

import { readFile } from "node:fs/promises";
import { anthropic } from "@ai-sdk/anthropic";
import { openai } from "@ai-sdk/openai";
import { stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [provider, model, prompt] = process.argv.slice(2);

const read = tool({
  description: "Read a file of the repository.",
  inputSchema: z.object({ path: z.string() }),
  execute: ({ path }) => readFile(path, "utf8"),
});

const result = streamText({
  model: { anthropic, openai }[provider](model),
  instructions: await readFile("RULES.md", "utf8"),
  prompt,
  tools: { read },
  stopWhen: stepCountIs(20),
});

console.log(await result.text);
