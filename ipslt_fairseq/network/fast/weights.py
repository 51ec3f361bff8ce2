def pack_weights_(network, int8):
    pass
