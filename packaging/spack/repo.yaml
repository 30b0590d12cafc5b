repo:
  namespace: corpuscat
