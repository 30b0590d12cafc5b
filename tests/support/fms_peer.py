"""The real fms-fsdp, where it can be imported."""

from functools import partial

from fms_fsdp.utils import dataloader_utils, dataset_utils

from corpuscat import fms

__all__ = ["dataloader_utils", "dataset_utils", "stack"]


def stack(table, root, rank, worldsize, logical_shards=8, datasets=("web", "books")):
    """The three layers that its get_data_loader starts with: from `table`, or else its own."""
    make = (
        dataset_utils.StreamingDocDataset
        if table is None
        else partial(fms.streaming_doc_dataset, table)
    )
    documents = make(str(root), rank, worldsize, dataset_utils.ArrowHandler(), 0, seed=7)
    scalable = dataset_utils.ScalableShardDataset(documents, 0, logical_shards)
    return dataset_utils.SamplingDataset(str(root), scalable, 0, list(datasets))
