# note
---
items:
- &a {A: On, B: 010, C: "x\ty", D: !!str 1e3}
- {<<: *a, A: 0x1F}
---
text: |
  é
