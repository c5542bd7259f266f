// Package fault defines the one error type that crosses ranks and the C interface.
package fault

import (
	"errors"
	"fmt"
)

// Code classifies an error. The numbers are the C status codes and never change.
type Code int32

// The codes are described in include/vqtc.h.
const (
	Argument     Code = 1
	State        Code = 2
	Unsupported  Code = 3
	Limit        Code = 4
	Admission    Code = 5
	Disagreement Code = 6
	Provider     Code = 7
	NonFinite    Code = 8
	Cancelled    Code = 9
	Message      Code = 10
	Conflict     Code = 11
	Forked       Code = 12
	Internal     Code = 13
	Abandoned    Code = 14
	Timeout      Code = 15
	Transport    Code = 16
	Device       Code = 17
)

// Fatal reports whether a context can only be closed after such an error.
func (c Code) Fatal() bool { return c == Abandoned || c == Timeout || c == Transport }

// None stands for no rank or no row.
const None = -1

// Error says what went wrong and where.
type Error struct {
	Code          Code
	Rank          int
	Row           int
	RequiredBytes int
	Cap           int
	Text          string
}

// New returns an error that names no rank or row yet.
func New(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Rank: None, Row: None, Text: fmt.Sprintf(format, args...)}
}

// From returns err as an *Error, giving it the code if it has none. From(nil) is nil.
func From(err error, code Code) *Error {
	if err == nil {
		return nil
	}
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	return New(code, "%v", err)
}

// On returns a copy that names the rank, unless e names one already.
func (e Error) On(rank int) *Error {
	if e.Rank == None {
		e.Rank = rank
	}
	return &e
}

// At returns a copy that names the row.
func (e Error) At(row int) *Error {
	e.Row = row
	return &e
}

// Error says where it went wrong, what was wrong and what to do.
func (e Error) Error() string { return e.Cause() + e.remedy() }

// Cause is the place and the text alone, for use within another error.
func (e Error) Cause() string {
	text := e.Text
	if e.Row != None {
		text = fmt.Sprintf("row %d: %s", e.Row, text)
	}
	if e.Rank != None {
		text = fmt.Sprintf("rank %d: %s", e.Rank, text)
	}
	return text
}

// Recover, when deferred, turns a panic into an Internal error: a library must not end its host.
func Recover(err *error) {
	if cause := recover(); cause != nil {
		*err = New(Internal, "internal fault: %v", cause)
	}
}
