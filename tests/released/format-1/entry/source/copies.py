class Copies:
    needs_sources = False

    def pretrain(self, sources, seed):
        return None

    def adapt(self, prior, target, seed):
        return lambda new: target.actions[((new[:, None] - target.observations) ** 2).sum(axis=2).argmin(axis=1)]
