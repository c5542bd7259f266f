// Package oracle sums one term at a time, straight from docs/arithmetic.md. Only tests use it.
package oracle

// Compensated is the compensated sum of the products (x+iy)(u+iv) that term gives for each k.
func Compensated(depth int, term func(k int) (x, y, u, v float64)) complex128 {
	var sum, correction complex128 // complex addition works lane by lane
	for k := range depth {
		x, y, u, v := term(k)
		product := complex(float64(x*u)-float64(y*v), float64(x*v)+float64(y*u))
		total := sum + product
		fromProduct := total - sum
		correction += (sum - (total - fromProduct)) + (product - fromProduct)
		sum = total
	}
	return sum + correction
}
