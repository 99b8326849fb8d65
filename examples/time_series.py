"""Telling rising sawtooth waves from falling ones, which differ only in the order of their values."""

import lightning
import torch
from torch.utils.data import DataLoader, TensorDataset

from plasticnets import PAULA, Classifier, SpikingDecoder

torch.manual_seed(0)
labels = torch.randint(2, (600,))
phase = (torch.arange(40) / 20 + torch.rand(600, 1)) % 1
series = torch.where(labels[:, None] == 1, phase, 1 - phase)[..., None] + 0.05 * torch.randn(600, 40, 1)

extractor = PAULA((1,), maps=512).fit(series[:500])
features = extractor.sequence(series)  # (600, 40, out_features)

decoder = SpikingDecoder(extractor.out_features, num_classes=2, hidden=(64,))
loader = DataLoader(TensorDataset(features[:500], labels[:500]), batch_size=50, shuffle=True)
lightning.Trainer(max_epochs=10, logger=False, enable_checkpointing=False).fit(Classifier(decoder), loader)
accuracy = (decoder.eval()(features[500:]).argmax(1) == labels[500:]).float().mean()
print(f"accuracy on 100 new series: {accuracy:.0%}")
