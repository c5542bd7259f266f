module vqtc

go 1.26
