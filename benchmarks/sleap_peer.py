"""SLEAP's side of `sleap.py`, which runs it in SLEAP's environment: job.npz in, found.npy out.

It trains the single-instance U-Net on frames of about the area that cyctrack sees.
"""

import sys

import numpy as np
import sleap_io
from sleap_nn.legacy_predict import run_inference
from sleap_nn.train import train

SIDE = 384
STEPS_PER_EPOCH = 200
PIXEL_CENTRE = 0.5
MAPS = {"output_stride": 4, "sigma": 2.5}
UNET = {"output_stride": 4, "filters": 24}
"""With its default, full-size maps, a step takes three times as long, and it learns far slower."""


def main():
    path, steps, job = sys.argv[1], int(sys.argv[2]), np.load("job.npz")
    video, skeleton = sleap_io.load_video(path), sleap_io.Skeleton(job["ids"].tolist())
    labelled = []
    for frame in np.unique(job["frame"]).tolist():
        xy, rows = np.full((len(job["ids"]), 2), np.nan), job["frame"] == frame
        xy[job["point"][rows]] = job["xy"][rows] - PIXEL_CENTRE
        instance = sleap_io.Instance.from_numpy(xy, skeleton)
        labelled.append(sleap_io.LabeledFrame(video, frame, [instance]))
    sleap_io.Labels(labelled).save("marks.slp")

    per_epoch = min(steps, STEPS_PER_EPOCH)
    train(
        ["marks.slp"],
        use_same_data_for_val=True,
        data_pipeline_fw="torch_dataset_cache_img_memory",
        scale=min(float(SIDE / np.sqrt(video.shape[1] * video.shape[2])), 1.0),
        backbone_config={"unet": UNET | {"in_channels": video.shape[3]}},
        head_configs={"single_instance": {"confmaps": MAPS}},
        trainer_accelerator="cpu",
        enable_progress_bar=False,
        min_train_steps_per_epoch=per_epoch,
        train_steps_per_epoch=per_epoch,
        max_epochs=steps // per_epoch,
        save_ckpt=True,
        ckpt_dir=".",
        run_name="model",
    )

    frames = job["frames"].tolist()
    found = np.full((len(job["ids"]), len(frames), 2), np.nan)
    for each in run_inference(
        path, model_paths=["model"], frames=frames, device="cpu", output_path="found.slp"
    ):
        for instance in each.instances[:1]:
            found[:, each.frame_idx - frames[0]] = instance.numpy() + PIXEL_CENTRE
    np.save("found.npy", found)


if __name__ == "__main__":
    main()
