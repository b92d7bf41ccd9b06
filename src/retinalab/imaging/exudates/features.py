"""What the classifier knows of a pixel. Contrasts are in vessel depths, or over the retina's own roughness."""

import cv2
import numpy as np

from retinalab.imaging.exudates.enhance import Enhanced
from retinalab.imaging.exudates.filters import blur, distance_to, highest, lowest, median, zoom
from retinalab.imaging.exudates.vessels import curvatures


def describe(
    picture: Enhanced, vesselness: np.ndarray, vessels: np.ndarray, disc: np.ndarray, candidates: np.ndarray
) -> dict[str, np.ndarray]:
    where = np.flatnonzero(candidates)

    def at(plane: np.ndarray) -> np.ndarray:
        return plane.ravel()[where]

    f = {}
    raw = picture.green
    g = blur(raw, 0.5)
    G = at(g)
    A = np.arcsinh
    f["g"] = A(G)
    f["broad"] = A(at(blur(picture.broad, 1)))
    f["clahe"] = at(picture.equalised).astype(np.float32)
    bl = {s: blur(g, s) for s in (1, 2, 4, 8)}
    for s in bl:
        f[f"blur{s}"] = A(at(bl[s]))
    f["fine"] = A(4 * (G - at(bl[1])))
    bright = np.maximum(g, 0)
    md = {r: median(g, r) for r in (2, 4, 10)}
    for r in md:
        f[f"med{r}"] = A(2 * (G - at(md[r])))
    th = {}
    for r in (2, 4, 8):
        hi, lo = highest(g, r), lowest(g, r)
        f[f"max{r}"] = A(at(hi))
        f[f"min{r}"] = A(at(lo))
        f[f"rel{r}"] = G / (np.abs(at(hi)) + 0.3)
        th[r] = bright - highest(np.maximum(lo, 0), r)
        f[f"top{r}"] = A(2 * at(th[r]))
    spot = np.maximum(g - np.maximum(md[4], 0), 0)
    peak = highest(spot, 2)
    f["peak"] = A(2 * at(peak))
    f["relpeak"] = at(spot) / (at(peak) + 0.1)
    rough = median(np.abs(bl[1] - md[10]), 24) + 0.01
    noise = median(np.abs(g - bl[1]), 24) + 0.003
    f["snr"] = A(G / at(rough) / 3)
    f["peaksnr"] = A(at(peak) / at(rough) / 3)
    f["peaknoise"] = A(at(peak) / at(noise) / 10)
    dx, dy = (cv2.Sobel(bright, -1, *o, scale=zoom(g) / 8) for o in ((1, 0), (0, 1)))
    e = dx * dx + dy * dy
    edge = np.sqrt(e)
    f["edge"] = A(5 * at(edge))
    em = at(highest(edge, 3))
    f["edgemax"] = A(5 * em)
    f["sharp"] = em / (at(highest(bright, 3)) + 0.2)
    f["edge4"] = A(10 * at(blur(edge, 4)))
    dx, dy = (cv2.Sobel(g, -1, *o, scale=zoom(g) / 8) for o in ((1, 0), (0, 1)))
    a, b, c = dx * dx - dy * dy, 2 * dx * dy, dx * dx + dy * dy
    for s in (2, 6):
        f[f"coh{s}"] = np.hypot(at(blur(a, s)), at(blur(b, s))) / (at(blur(c, s)) + 1e-4)
    for s in (1.2, 2.5):
        hi, lo = curvatures(g, max(s * zoom(g), 0.7))
        f[f"hi{s}"], f[f"lo{s}"] = A(5 * at(hi)), A(5 * at(lo))
    for s in (1, 3):
        gs = at(blur(raw, s))
        for n, p in (("r", picture.red), ("b", picture.blue)):
            v = at(blur(p, s))
            f[f"{n}{s}"] = A(v)
            f[f"{n}hue{s}"] = np.arctan2(v, np.abs(gs) + 0.3)
    for n, p in (("r", picture.red), ("b", picture.blue)):
        d = bl[1] - bl[4]
        f[f"{n}slope"] = (at(blur(d * (blur(p, 1) - blur(p, 4)), 2)) / (at(blur(d * d, 2)) + 0.01)).clip(-1, 3)
    f["ves2"] = np.sqrt(at(blur(vesselness, 2)))
    f["ves8"] = np.sqrt(at(blur(vesselness, 8)))
    f["vesd"] = np.log1p(np.minimum(at(distance_to(vessels)), 20))
    f["discd"] = np.log(5 + np.minimum(at(distance_to(disc)), 60))
    f["rimd"] = np.log(5 + np.minimum(at(distance_to(~picture.field)), 30))
    f["light"] = np.log(at(picture.light).clip(0.3, 3))
    strong = np.tanh(np.maximum(spot / rough - 5, 0) / 5)
    for s in (6, 20):
        f[f"ctx{s}"] = A(100 * at(blur(strong, s)))
    return f
