from edgemeter.prompts import Prompter


class Answers(Prompter):
    """A user who types these secrets in turn, and keeps the questions."""

    def __init__(self, *secrets, trusting=False):
        self.secrets, self.trusting, self.asked = list(secrets), trusting, []

    def secret(self, question):
        self.asked.append(question)
        return self.secrets.pop(0) if self.secrets else None

    def trusts(self, device, fingerprint):
        self.asked.append(fingerprint)
        return self.trusting
