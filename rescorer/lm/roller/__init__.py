"""What belongs to the models of Roller, Watanabe and Iwata alone: act words, and weights adapted by MAP-EM."""
