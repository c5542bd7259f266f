package sim

import "slices"

// Tamper gives what arrives on a message's route in its place: nothing, one message or several.
// It must not change the message.
type Tamper func(m *Message) [][]byte

// Once applies damage to the first message that matches, and lets all others through.
func Once(matches func(*Message) bool, damage Tamper) Tamper {
	done := false
	return func(m *Message) [][]byte {
		if done || !matches(m) {
			return [][]byte{m.Data}
		}
		done = true
		return damage(m)
	}
}

// Lose drops a message. Its send still completes.
func Lose(*Message) [][]byte { return nil }

// Duplicate delivers a message twice.
func Duplicate(m *Message) [][]byte { return [][]byte{m.Data, m.Data} }

// Corrupt flips one bit. Its number is taken modulo the message's length in bits.
func Corrupt(bit int) Tamper {
	return func(m *Message) [][]byte {
		data := slices.Clone(m.Data)
		data[bit/8%len(data)] ^= 1 << (bit % 8)
		return [][]byte{data}
	}
}

// Truncate keeps that many bytes, modulo the message's length.
func Truncate(keep int) Tamper {
	return func(m *Message) [][]byte { return [][]byte{m.Data[:keep%len(m.Data)]} }
}

// Extend adds that many zero bytes.
func Extend(extra int) Tamper {
	return func(m *Message) [][]byte { return [][]byte{slices.Concat(m.Data, make([]byte, extra))} }
}

// Replace delivers other bytes, such as those of an earlier message.
func Replace(data []byte) Tamper { return func(*Message) [][]byte { return [][]byte{data} } }

// Overtake holds back the first message that matches until the next one on its route has passed,
// which MPI never does. If there is no next one, the message is lost.
func Overtake(matches func(*Message) bool) Tamper {
	var held *Message
	hold := Once(matches, func(m *Message) [][]byte {
		held = m
		return nil
	})
	return func(m *Message) [][]byte {
		if late := held; late != nil && m.From == late.From && m.To == late.To && m.Tag == late.Tag {
			held = nil
			return [][]byte{m.Data, late.Data}
		}
		return hold(m)
	}
}
