"""The MC²F paper's preliminary study: do attacked texts lie apart from clean ones in the encoder's space?"""
