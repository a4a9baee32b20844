from torch import randn
from torchvision.models import VisionTransformer


def vit(batch):
    """torchvision's own, with its zero head, at a small size."""
    return VisionTransformer(16, 4, 2, 2, 32, 64, num_classes=100), randn(batch, 3, 16, 16)
