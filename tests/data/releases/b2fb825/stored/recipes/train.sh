echo "accuracy 91.5"
