# Lets a queue take its share back from one that has borrowed it.
preemption: true
