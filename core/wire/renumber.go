package wire

// sequenceBegin is where a bulk header has its operation number.
const sequenceBegin = 13

// Renumber turns a codec that nothing uses any more into that of the same operation's next run.
func Renumber(codec Codec, sequence uint64) {
	if c, numbered := codec.(*bulk); numbered {
		network.PutUint64(c.template[sequenceBegin:], sequence)
	}
}
