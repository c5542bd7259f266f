/* ---- Records and progress ---- */
