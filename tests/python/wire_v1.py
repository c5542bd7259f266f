"""An encoder of wire v1, written from its specification. It shares no code with vqtc."""

import struct
import zlib

DOMAIN, TENSOR, SOURCE, METRIC, FRAME, OPERATION = range(1, 7)
COMPLEX = 2
SCHEMA = 1


def stable_id(kind, token):
    namespace = token.namespace.to_bytes(16, "big")
    return struct.pack(">H", kind) + namespace + struct.pack(">Q", token.serial)


def revised(kind, token):
    return stable_id(kind, token) + struct.pack(">Q", token.revision)


def affine_domain(domain):
    independent = affine = 0
    fields = (independent, affine, domain.extent, domain.begin, domain.step)
    return revised(DOMAIN, domain.token) + struct.pack(">BBQQQ", *fields)


def descriptor(tensor):
    return b"".join(
        [
            stable_id(TENSOR, tensor.tensor),
            struct.pack(">HQHH", SCHEMA, tensor.tensor.revision, COMPLEX, len(tensor.domains)),
            revised(SOURCE, tensor.source),
            revised(METRIC, tensor.metric),
            revised(FRAME, tensor.frame),
            *map(affine_domain, tensor.domains),
        ]
    )


def packet(operation, row, sender, receiver, values):
    """`values` is the row's outer product, row-major, as (real, imaginary) pairs."""
    identity = operation.identity
    payload = b"".join(struct.pack(">dd", *value) for value in values)
    layout = (
        operation.ranks,
        operation.active or operation.ranks,
        operation.executor_shift,
        operation.output_owner,
    )
    work_limit = operation.work_limit or 2**64 - 1
    body = b"".join(
        [
            revised(OPERATION, identity.operation),
            struct.pack(">Q", identity.value_epoch),
            *map(descriptor, (identity.left, identity.right, identity.output)),
            struct.pack(">IIII", *layout),
            struct.pack(">QQB", identity.placement_epoch, work_limit, operation.adjoint),
            struct.pack(">QQII", row, row + 1, sender, receiver),
            struct.pack(">QI", len(payload), zlib.crc32(payload)),
        ]
    )
    return b"VQTC" + struct.pack(">HH", 1, 8 + len(body)) + body + payload
