"""The twins of transformers_jax.py."""

from itertools import cycle

import torch
import torch.nn.functional as F
from programs.common_torch import Jit, Step, Tree, filled, inference, linear, training
from torch import Tensor, nn

HEAD = 64


def norm(p: Tree) -> nn.Module:
    return filled(nn.LayerNorm(len(p["scale"]), device="meta"), weight=p["scale"], bias=p["shift"])


class Block(nn.Module):
    def __init__(self, p: Tree) -> None:
        super().__init__()
        self.qkv, self.out, self.up, self.down = (linear(p[name]) for name in ("qkv", "out", "up", "down"))
        self.ln1, self.ln2 = norm(p["ln1"]), norm(p["ln2"])

    def heads(self, x: Tensor) -> list[Tensor]:
        return [part.view(*x.shape[:2], -1, HEAD).transpose(1, 2) for part in self.qkv(x).split(x.shape[2], 2)]

    def attend(self, x: Tensor, causal: bool) -> Tensor:
        mixed = F.scaled_dot_product_attention(*self.heads(x), is_causal=causal)
        return self.out(mixed.transpose(1, 2).reshape(x.shape))

    def feed_forward(self, x: Tensor, approximate: str = "tanh") -> Tensor:
        return self.down(F.gelu(self.up(x), approximate=approximate))


class Transformer(nn.Module):
    def __init__(self, params: Tree) -> None:
        super().__init__()
        self.embed = nn.Embedding.from_pretrained(params["embed"], freeze=False)
        self.place = nn.Parameter(params["place"])
        self.blocks = nn.ModuleList(map(Block, params["blocks"]))
        self.ln = norm(params["ln"])


class GPT(Transformer):
    def forward(self, tokens: Tensor) -> Tensor:
        x = self.embed(tokens) + self.place[: tokens.shape[1]]
        for block in self.blocks:
            x = x + block.attend(block.ln1(x), causal=True)
            x = x + block.feed_forward(block.ln2(x))
        return F.linear(self.ln(x), self.embed.weight)


class BERT(Transformer):
    def forward(self, tokens: Tensor) -> Tensor:
        x = self.ln(self.embed(tokens) + self.place[: tokens.shape[1]])
        for block in self.blocks:
            x = block.ln1(x + block.attend(x, causal=False))
            x = block.ln2(x + block.feed_forward(x, approximate="none"))
        return x


class Decoder(Transformer):
    def forward(self, cache: list[Tree], token: Tensor, at: Tensor) -> Tensor:
        x = (self.embed(token) + self.place[at])[None]
        visible = torch.arange(cache[0]["k"].shape[2])[None] <= at
        for block, past in zip(self.blocks, cache, strict=True):
            q, k, v = block.heads(block.ln1(x))
            past["k"][:, :, at], past["v"][:, :, at] = k, v
            x = x + block.out(F.scaled_dot_product_attention(q, past["k"], past["v"], visible).reshape(x.shape))
            x = x + block.feed_forward(block.ln2(x))
        return F.linear(self.ln(x[0]), self.embed.weight)


def gpt_train(jit: Jit, params: Tree, tokens: Tensor) -> Step:
    model = GPT(params)
    loss_of = jit(lambda tokens: F.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten()))
    return training(loss_of, torch.optim.AdamW(model.parameters(), 1e-3, weight_decay=0.1, fused=True), tokens)


def bert_infer_model(params: Tree, tokens: Tensor) -> tuple[nn.Module, Tensor]:
    return BERT(params).eval(), tokens


def bert_infer(jit: Jit, params: Tree, tokens: Tensor) -> Step:
    return inference(jit(BERT(params).eval()), tokens)


def gpt2_decode(jit: Jit, params: Tree, cache: list[Tree], feed: list[tuple[Tensor, Tensor]]) -> Step:
    decode, upcoming = jit(Decoder(params).eval()), cycle(feed)
    cache = [{name: x[None].clone() for name, x in past.items()} for past in cache]
    return inference(lambda: decode(cache, *next(upcoming)))


def variable_length(jit: Jit, params: Tree, batches: list[Tensor]) -> Step:
    logits = jit(GPT(params).eval(), dynamic=True)
    return inference(lambda: [logits(tokens) for tokens in batches])
