// Package ints has the integer arithmetic that Go lacks.
package ints

// Bit is 1 if the condition holds and otherwise 0.
func Bit(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// CeilDiv divides a number that is not negative, rounding up.
func CeilDiv(value, step int) int { return (value + step - 1) / step }

// RoundUp is the first multiple of step that is at least value.
func RoundUp(value, step int) int { return CeilDiv(value, step) * step }

// GCD is the greatest common divisor. That of a number and zero is the number.
func GCD(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// Abs is the absolute value.
func Abs(value int) int { return max(value, -value) }
