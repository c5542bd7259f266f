package fault

import "strings"

// remedies say what to do about an error whose own text does not.
var remedies = map[Code]string{
	Argument:     "correct the argument and call again",
	State:        "check the order of the calls",
	Unsupported:  "choose another option",
	Limit:        "divide the problem into smaller calls",
	Admission:    "free memory or use more nodes",
	Disagreement: "make the ranks pass the same",
	Provider:     "correct the provider or the code that failed there, and call again",
	NonFinite:    "correct the input, or use einsum, which lets such values through",
	Cancelled:    "the context can be used again",
	Message:      "run the operation again, and check the transport if this recurs",
	Conflict:     "give each meaning a token of its own",
	Forked:       "start children with spawn",
	Internal:     "please report this fault in vqtc",
	Abandoned:    "close the context, and look for the cause on that rank",
	Timeout:      "close the context, and raise the timeout if that rank is only slow",
	Transport:    "close the context, and check MPI and the network",
	Device:       "check nvidia-smi, and the pointers that were passed",
}

// remedy is empty if the text says what to do: after a semicolon, or by stating what must hold.
func (e Error) remedy() string {
	if strings.Contains(e.Text, "; ") || strings.Contains(e.Text, " must ") {
		return ""
	}
	return "; " + remedies[e.Code]
}
