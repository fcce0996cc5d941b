"""Training behind frozen layers from their cached outputs (`--feature-reuse`).

A view is one augmented example. The frozen layers run once per view, and the other layers train on
it several times. Views of one size form a bucket, and each batch comes from one bucket.
"""
