/* ---- Block-sparse and ragged tensors ---- */
