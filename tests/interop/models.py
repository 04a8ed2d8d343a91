"""A scripted model, behind the three APIs that the agents speak. The agents are real; only its choices are not."""

import json
from typing import NamedTuple


class Use(NamedTuple):
    tool: str
    arguments: dict


class Model:
    """`script` is a generator. It is sent each request of the conversation, and yields the next `Use`."""

    def __init__(self, host, script):
        self.fault, self._script = "the agent stopped early", script
        next(script)
        host.intercept = self._answer

    def _answer(self, handler):
        path, step = handler.path.partition("?")[0], None
        dialect = next((one for ending, one in _DIALECTS.items() if path.endswith(ending)), None)
        if dialect is None:
            return handler.answer(404)
        if self._script and b'"tools":[{' in handler.body:  # Other requests ask for a title or a summary.
            try:
                step = self._script.send(json.dumps(json.loads(handler.body), ensure_ascii=False))
            except (StopIteration, AssertionError) as end:
                self.fault, self._script = str(end), None  # Empty at the script's end.
        events = dialect(step, f"call_{len(handler.server.owner.requests)}")
        names = (f"event: {one['type']}\n" if "type" in one else "" for one in events)
        body = "".join(f"{name}data: {json.dumps(one)}\n\n" for name, one in zip(names, events, strict=True))
        return handler.answer(200, body.encode(), {"Content-Type": "text/event-stream"})


def _anthropic(step, id):
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{id}", "type": "message", "role": "assistant", "model": "scripted", "content": []}
    block, delta, reason = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}, "end_turn"
    if step:
        block, reason = {"type": "tool_use", "id": id, "name": step.tool, "input": {}}, "tool_use"
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}
    return [
        {"type": "message_start", "message": message | {"usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    ]


def _openai(step, id):
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    if step:  # Codex has its model call tools from JavaScript.
        code = f"const result = await tools.{step.tool}({json.dumps(step.arguments)});"
        code += "for (const one of result.content) one.type === 'image' ? image(one) : text(one.text);"
        item = {"type": "custom_tool_call", "call_id": id, "name": "exec", "input": code}
    return [{"type": "response.output_item.done", "item": item}, {"type": "response.completed", "response": {"id": id}}]


def _gemini(step, _):
    part = {"functionCall": {"name": step.tool, "args": step.arguments}} if step else {"text": "Done."}
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


_DIALECTS = {"/messages": _anthropic, "/responses": _openai, ":streamGenerateContent": _gemini}
