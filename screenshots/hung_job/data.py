"""A dataset in shards, of which one comes from a server that never answers."""

import socket

import torch


def load_shard(number):
    ours, server = socket.socketpair()
    if number != 26:
        server.send(b"x")
    return torch.full((8,), float(ours.recv(1)[0]))


class Shards(torch.utils.data.Dataset):
    def __len__(self):
        return 4096

    def __getitem__(self, index):
        return load_shard(index)
