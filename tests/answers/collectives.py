from torch.nn import functional

from tests.answers import answer


@answer("HcomAllReduce", "HcomAllGather", "HcomReduceScatter", "HcomAllToAll", "HcomBroadcast")
def on_one_rank(x):
    return x


@answer("HcomAllToAllV")
def all_to_all_v(send_data, send_counts, send_displacements, recv_displacements):
    sent = send_data.flatten().narrow(0, send_displacements.item(), send_counts.item())
    return functional.pad(sent, (recv_displacements.item(), 0))
