"""Models in real Paddle, written in the ways of PaddleNLP and PaddleClas, with all dropout on."""

import paddle
from paddle import nn
from paddle.nn.initializer import Constant, TruncatedNormal


class Bert(nn.Layer):
    def __init__(self, vocabulary, width, heads, inner, depth):
        super().__init__()
        self.words, self.positions, self.types = (
            nn.Embedding(count, width) for count in (vocabulary, 512, 2)
        )
        self.norm, self.dropout = nn.LayerNorm(width, 1e-12), nn.Dropout(0.1)
        layer = nn.TransformerEncoderLayer(
            width, heads, inner, 0.1, "gelu", act_dropout=0, layer_norm_eps=1e-12
        )
        self.encoder = nn.TransformerEncoder(layer, depth)
        self.pooler = nn.Linear(width, width)
        self.apply(self.redraw)

    @staticmethod
    def redraw(layer):
        if isinstance(layer, nn.Linear | nn.Embedding):
            layer.weight.set_value(paddle.normal(0.0, 0.02, layer.weight.shape))

    def forward(self, tokens):
        places = paddle.arange(tokens.shape[1])
        x = self.words(tokens) + self.positions(places) + self.types(tokens * 0)
        x = self.encoder(self.dropout(self.norm(x)))
        return x, paddle.tanh(self.pooler(x[:, 0]))


class DropPath(nn.Layer):
    def __init__(self, rate):
        super().__init__()
        self.rate = rate

    def forward(self, x):
        if self.rate == 0 or not self.training:
            return x
        return x / (1 - self.rate) * paddle.floor(1 - self.rate + paddle.rand([len(x), 1, 1]))


class _Block(nn.Layer):
    def __init__(self, width, heads, rate, path_rate):
        super().__init__()
        self.heads, self.dropout, self.drop_path = heads, nn.Dropout(rate), DropPath(path_rate)
        self.norm1, self.norm2 = nn.LayerNorm(width, 1e-6), nn.LayerNorm(width, 1e-6)
        self.qkv, self.projection = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.Linear(width, 4 * width),
            nn.GELU(),
            nn.Dropout(rate),
            nn.Linear(4 * width, width),
            nn.Dropout(rate),
        )

    def forward(self, x):
        parts = self.qkv(self.norm1(x)).reshape([*x.shape[:2], 3, self.heads, -1])
        q, k, v = parts.transpose([2, 0, 3, 1, 4]).unbind()
        scores = paddle.matmul(q, k, transpose_y=True) / q.shape[-1] ** 0.5
        mixed = self.dropout(nn.functional.softmax(scores)) @ v
        attended = self.projection(mixed.transpose([0, 2, 1, 3]).reshape(x.shape))
        x = x + self.drop_path(self.dropout(attended))
        return x + self.drop_path(self.mlp(self.norm2(x)))


class ViT(nn.Layer):
    def __init__(self, side, patch, classes, width, heads, depth, rate):
        super().__init__()
        self.patches = nn.Conv2D(3, width, patch, patch)
        self.positions, self.token = (
            self.create_parameter([1, count, width], default_initializer=Constant(0.0))
            for count in ((side // patch) ** 2 + 1, 1)
        )
        self.dropout = nn.Dropout(rate)
        self.blocks = nn.Sequential(
            *(_Block(width, heads, rate, rate * i / (depth - 1)) for i in range(depth))
        )
        self.last_norm, self.classifier = nn.LayerNorm(width, 1e-6), nn.Linear(width, classes)
        linear = [each.weight for each in self.sublayers() if isinstance(each, nn.Linear)]
        for weight in self.positions, self.token, *linear:
            TruncatedNormal(std=0.02)(weight)

    def forward(self, images):
        x = self.patches(images).flatten(2).transpose([0, 2, 1])
        x = paddle.concat([self.token.expand([len(x), 1, -1]), x], 1) + self.positions
        return self.classifier(self.last_norm(self.blocks(self.dropout(x)))[:, 0])


class LanguageModel(nn.Layer):
    def __init__(self, vocabulary, width, depth, rate):
        super().__init__()
        self.embedding, self.dropout = nn.Embedding(vocabulary, width), nn.Dropout(rate)
        self.lstm = nn.LSTM(width, width, depth, dropout=rate)
        self.head = nn.Linear(width, vocabulary)

    def forward(self, tokens):
        return self.head(self.lstm(self.dropout(self.embedding(tokens)))[0])
