"""The parts of SinGAN that are searches and not networks.

Layouts, which rearrange the coarsest level: `seams`, `strips`, `ellipses`, `holes` and `pasting`.
The patch search, which adds a photo's own detail at full size: `detail` and `patches`.
"""
